#include "command/imports.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "wire/vault.h"

#define IMPORTS_FILE "imports"
#define IMPORTS_DRAFT "imports.new"
#define IMPORTS_LOCK "imports.lock"
#define IMPORTS_HEADING "airlock imports 1"
#define IMPORTS_MAX (4 * MIB)

void imports_fini(struct imports *list)
{
	arena_fini(&list->arena);
	list->first = NULL;
}

static bool is_from(const struct import *row, const char *file, const char *key)
{
	return strcmp(row->file, file) == 0 && strcmp(row->key, key) == 0;
}

const char *imports_find(const struct imports *list, const char *file,
			 const char *key)
{
	for (const struct import *row = list->first; row != NULL;
	     row = row->next)
		if (is_from(row, file, key))
			return row->secret;
	return NULL;
}

void imports_put(struct imports *list, const struct import *row)
{
	struct import **at = &list->first;

	while (*at != NULL && !is_from(*at, row->file, row->key))
		at = &(*at)->next;
	if (*at == NULL)
		*at = arena_alloc(&list->arena, 1, sizeof(**at));
	(*at)->secret = arena_str(&list->arena, slice_str(row->secret));
	(*at)->file = arena_str(&list->arena, slice_str(row->file));
	(*at)->key = arena_str(&list->arena, slice_str(row->key));
}

void imports_forget(struct imports *list, const char *secret)
{
	for (struct import **at = &list->first; *at != NULL;)
		if (strcmp((*at)->secret, secret) == 0)
			*at = (*at)->next;
		else
			at = &(*at)->next;
}

static const char *take_field(struct slice *line, struct arena *arena)
{
	AUTO(buf_fini) struct buf text = buf_new(IMPORTS_MAX);

	text_unpercent(&text, slice_cut(line, ' '));
	return arena_str(arena, buf_slice(&text));
}

int imports_parse(struct slice text, struct imports *out, struct err *e)
{
	struct import **end = &out->first;
	char name[VAULT_NAME_LEN + 1];

	if (!slice_eq(slice_cut(&text, '\n'), S(IMPORTS_HEADING)))
		return err_set(e, ERR_INVALID,
			       "it is damaged, or is a newer airlock's");
	for (unsigned n = 2; text.len > 0; n++) {
		struct slice line = slice_cut(&text, '\n');
		struct import *row = arena_alloc(&out->arena, 1, sizeof(*row));

		row->secret = take_field(&line, &out->arena);
		row->key = take_field(&line, &out->arena);
		row->file = take_field(&line, &out->arena);
		if (vault_secret_name_parse(slice_str(row->secret), name, e) <
			    0 ||
		    row->key[0] == '\0' || line.len > 0)
			return err_set(e, ERR_INVALID,
				       "line %u is damaged; remove it", n);
		*end = row;
		end = &row->next;
	}
	return 0;
}

int imports_load(int home, struct imports *out, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(IMPORTS_MAX);

	if (file_read(home, IMPORTS_FILE, &text, e) < 0)
		return e->sys == ENOENT ? 0 : -1;
	if (imports_parse(buf_slice(&text), out, e) < 0)
		return err_wrap(e, "the state folder's file " IMPORTS_FILE);
	return 0;
}

int imports_lock(int home, struct err *e)
{
	AUTO(closep)
	int fd = openat(home, IMPORTS_LOCK,
			O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (fd < 0)
		return err_sys(e, "open " IMPORTS_LOCK);
	if (flock(fd, LOCK_EX | LOCK_NB) < 0)
		return err_sys(e, "another import is under way");
	return TAKE_FD(fd);
}

int imports_save(int home, const struct imports *list, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(IMPORTS_MAX);

	buf_str(&text, IMPORTS_HEADING "\n");
	for (const struct import *row = list->first; row != NULL;
	     row = row->next) {
		buf_printf(&text, "%s ", row->secret);
		text_percent(&text, slice_str(row->key));
		buf_u8(&text, ' ');
		text_percent(&text, slice_str(row->file));
		buf_u8(&text, '\n');
	}
	if (text.bad)
		return err_set(e, ERR_LIMIT, "too many imported secrets");

	AUTO(closep)
	int fd = openat(home, IMPORTS_DRAFT,
			O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
			0600);

	if (fd >= 0 && fd_write_all(fd, buf_slice(&text), e) < 0)
		return err_wrap(e, IMPORTS_DRAFT);
	if (fd < 0 || fsync(fd) < 0 ||
	    renameat(home, IMPORTS_DRAFT, home, IMPORTS_FILE) < 0)
		return err_sys(e, "replace " IMPORTS_FILE);
	return 0;
}
