#include "inventory/recall.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/home.h"
#include "base/mem.h"
#include "base/text.h"

#define RECALL_FOLDER "masked"
#define RECALL_HEADING "airlock masked 1"
#define RECALL_MAX (4 * MIB)

static const char *const formats[FORMAT_COUNT] = {
	[FORMAT_DOTENV] = "dotenv", [FORMAT_SETTINGS] = "settings",
	[FORMAT_NETRC] = "netrc",   [FORMAT_PGPASS] = "pgpass",
	[FORMAT_TOKEN] = "token",   [FORMAT_GIT] = "git",
	[FORMAT_CONFIG] = "config", [FORMAT_PLAIN] = "plain",
};

/* By FNV-1a. Two workspaces with one hash would only share a list. */
static char *path_of(const char *root)
{
	uint64_t hash = 0xcbf29ce484222325;

	for (; *root != '\0'; root++)
		hash = (hash ^ (uint8_t)*root) * 0x100000001b3;
	return xasprintf(RECALL_FOLDER "/%016" PRIx64, hash);
}

static void prepend(struct recall *r, struct slice file, enum format format)
{
	struct recalled *row = arena_alloc(&r->arena, 1, sizeof(*row));

	*row = (struct recalled){r->first, arena_str(&r->arena, file), format};
	r->first = row;
}

static bool read_row(struct recall *r, struct slice line)
{
	AUTO(buf_fini) struct buf file = buf_new(PATH_MAX);
	struct slice name = slice_cut(&line, ' ');
	enum format format = FORMAT_NONE + 1;

	while (format < FORMAT_COUNT &&
	       !slice_eq(name, slice_str(formats[format])))
		format++;
	text_unpercent(&file, line);
	if (format == FORMAT_COUNT || file.bad || line.len == 0)
		return false;
	prepend(r, buf_slice(&file), format);
	if (access(r->first->file, F_OK) < 0 && errno == ENOENT)
		r->first = r->first->next;
	return true;
}

int recall_load(int home, const char *root, struct recall *out, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(RECALL_MAX);
	AUTO(freep) char *path = path_of(root);

	if (file_read(home, path, &text, e) < 0)
		return e->sys == ENOENT ? 0 : -1;

	struct slice rest = buf_slice(&text);
	bool whole = slice_eq(slice_cut(&rest, '\n'), S(RECALL_HEADING));

	while (whole && rest.len > 0)
		whole = read_row(out, slice_cut(&rest, '\n'));
	if (!whole)
		return err_set(
			e, ERR_INVALID,
			"the state folder's file %s is damaged, or is a newer airlock's; remove it, and run once with --mask-all",
			path);
	return 0;
}

void recall_add(struct recall *r, const char *file, enum format format)
{
	for (const struct recalled *row = r->first; row != NULL;
	     row = row->next)
		if (row->format == format && strcmp(row->file, file) == 0)
			return;
	prepend(r, slice_str(file), format);
	r->changed = true;
}

int recall_save(int home, const char *root, const struct recall *r,
		struct err *e)
{
	if (!r->changed)
		return 0;

	AUTO(buf_fini) struct buf text = buf_new(RECALL_MAX);
	AUTO(freep) char *path = path_of(root);
	AUTO(freep) char *draft = xasprintf("%s.%d", path, getpid());
	AUTO(closep) int folder = home_subfolder(home, RECALL_FOLDER, e);

	buf_str(&text, RECALL_HEADING "\n");
	for (const struct recalled *row = r->first; row != NULL;
	     row = row->next) {
		buf_printf(&text, "%s ", formats[row->format]);
		text_percent(&text, slice_str(row->file));
		buf_u8(&text, '\n');
	}
	if (text.bad)
		return err_set(e, ERR_LIMIT, "too many files have secrets");
	if (folder < 0 ||
	    file_write(home, draft, buf_slice(&text), 0600, e) < 0)
		return -1;
	if (renameat(home, draft, home, path) < 0)
		return err_sys(e, "replace %s", path);
	return 0;
}

void recall_fini(struct recall *r)
{
	arena_fini(&r->arena);
	r->first = NULL;
}
