#include "sandbox/workspace.h"

#include <errno.h>
#include <stdio.h>

#include "base/fd.h"

#define TERMS_MAGIC "airlock workspace\n"
#define TERMS_VERSION 1
#define TERMS_MAX (16 * MIB)
#define TERMS_DRAFT WORKSPACE_TERMS ".new"

void workspace_hide(struct workspace_terms *t, struct arena *arena,
		    const char *path)
{
	strings_add(&t->masks, arena, slice_str(path));
}

void workspace_replace(struct workspace_terms *t, struct arena *arena,
		       const char *path, struct slice content)
{
	struct workspace_stand_in *s = arena_alloc(arena, 1, sizeof(*s));

	s->path = arena_str(arena, slice_str(path));
	s->content = arena_copy(arena, content);
	s->next = t->stand_ins;
	t->stand_ins = s;
}

bool workspace_outlasts(const struct workspace_terms *t)
{
	return t->mode == WORKSPACE_WRITE_BACK ||
	       (t->mode == WORKSPACE_DISCARD && t->name != NULL);
}

static void put_list(struct buf *out, const struct strings *list)
{
	buf_be32(out, (uint32_t)list->n);
	for (size_t i = 0; i < list->n; i++)
		buf_str32(out, slice_str(list->items[i]));
}

static void get_list(struct reader *in, struct arena *arena,
		     struct strings *list)
{
	for (uint32_t n = rd_be32(in); n > 0 && !in->bad; n--)
		strings_add(list, arena, rd_str32(in));
}

static const char *get_path(struct reader *in, struct arena *arena)
{
	struct slice text = rd_str32(in);

	return text.len > 0 ? arena_str(arena, text) : NULL;
}

void workspace_terms_put(struct buf *out, const struct workspace_terms *t)
{
	buf_str32(out, slice_str(t->path));
	buf_u8(out, (uint8_t)t->mode);
	put_list(out, &t->globs);
	put_list(out, &t->masks);
	for (const struct workspace_stand_in *s = t->stand_ins; s != NULL;
	     s = s->next) {
		buf_str32(out, slice_str(s->path));
		buf_str32(out, s->content);
	}
	buf_str32(out, S(""));
	buf_str32(out, slice_str(t->user_home));
	put_list(out, &t->git_configs);
	put_list(out, &t->repositories);
	buf_str32(out, slice_str(t->name));
	buf_u8(out, t->by_copy);
	buf_be64(out, t->inode);
	buf_be64(out, t->started_ns);
}

void workspace_terms_get(struct reader *in, struct arena *arena,
			 struct workspace_terms *t)
{
	t->path = get_path(in, arena);
	t->mode = rd_u8(in);
	get_list(in, arena, &t->globs);
	get_list(in, arena, &t->masks);
	for (const char *path; (path = get_path(in, arena)) != NULL;)
		workspace_replace(t, arena, path, rd_str32(in));
	t->user_home = get_path(in, arena);
	get_list(in, arena, &t->git_configs);
	get_list(in, arena, &t->repositories);
	t->name = get_path(in, arena);
	t->by_copy = rd_u8(in);
	t->inode = rd_be64(in);
	t->started_ns = rd_be64(in);
	in->bad |= t->mode > WORKSPACE_DISCARD;
}

int workspace_terms_write(int record, const struct workspace_terms *t,
			  struct err *e)
{
	AUTO(buf_fini) struct buf bytes = buf_new(TERMS_MAX);

	buf_str(&bytes, TERMS_MAGIC);
	buf_be32(&bytes, TERMS_VERSION);
	workspace_terms_put(&bytes, t);
	if (bytes.bad)
		return err_set(e, ERR_LIMIT,
			       "there are too many paths to hide");
	if (file_write(record, TERMS_DRAFT, buf_slice(&bytes), 0600, e) < 0)
		return -1;
	if (renameat(record, TERMS_DRAFT, record, WORKSPACE_TERMS) < 0)
		return err_sys(e, "record the workspace");
	return 0;
}

int workspace_terms_read(int record, struct arena *arena,
			 struct workspace_terms *t, struct err *e)
{
	AUTO(buf_fini) struct buf bytes = buf_new(TERMS_MAX);

	if (file_read(record, WORKSPACE_TERMS, &bytes, e) < 0) {
		e->code = e->sys == ENOENT ? ERR_NOT_FOUND : e->code;
		return -1;
	}

	struct reader in = rd_new(buf_slice(&bytes));
	bool ours = slice_eq(rd_take(&in, strlen(TERMS_MAGIC)), S(TERMS_MAGIC));
	uint32_t version = rd_be32(&in);
	if (ours && !in.bad && version != TERMS_VERSION)
		return err_set(
			e, ERR_INVALID,
			"its record has format %u, and this airlock reads %u; upgrade airlock",
			version, TERMS_VERSION);
	workspace_terms_get(&in, arena, t);
	if (!ours || !rd_done(&in) || t->path == NULL)
		return err_set(e, ERR_INVALID, "its record is damaged");
	return 0;
}
