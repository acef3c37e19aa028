#include "sandbox/hide.h"

#include <errno.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/key_paths.h"
#include "base/mem.h"

/* Those that are opened through a link, as a dotfile manager may leave one. */
static const char *const linkable[] = {
	"config.yaml",
	KEY_PATHS_FILE,
	"store.db",
	"vault/master.key",
};

int hide_list(const struct settings *s, struct arena *arena,
	      struct strings *out, struct err *e)
{
	AUTO(buf_fini) struct buf keys = buf_new(KEY_PATHS_MAX);

	strings_add(out, arena, slice_str(s->home.path));
	if (s->master_key_file != NULL)
		strings_add(out, arena, slice_str(s->master_key_file));
	for (size_t i = 0; i < ARRAY_LEN(linkable); i++) {
		AUTO(freep)
		char *path = xasprintf("%s/%s", s->home.path, linkable[i]);
		struct stat st;

		if (lstat(path, &st) == 0 && S_ISLNK(st.st_mode))
			strings_add(out, arena, slice_str(path));
	}
	if (key_paths_read(s->home.path, &keys, e) < 0)
		return -1;
	for (struct slice rest = buf_slice(&keys); rest.len > 0;)
		strings_add(out, arena, slice_cut(&rest, '\n'));
	return 0;
}

static int add_file(struct hide_set *h, const char *path, struct err *e)
{
	struct stat st;

	/* What this user cannot find, this user cannot copy. */
	if (stat(path, &st) < 0)
		return errno == ENOENT || errno == ENOTDIR || errno == EACCES
			       ? 0
			       : err_sys(e, "hide %s", path);
	h->files = xreallocarray(h->files, h->count + 1, sizeof(st));
	h->files[h->count++] = st;
	return 0;
}

int hide_set_init(struct hide_set *out, const struct settings *s, struct err *e)
{
	AUTO(arena_fini) struct arena arena = {0};
	struct strings paths = {0};

	if (hide_list(s, &arena, &paths, e) < 0)
		return -1;
	for (size_t i = 0; i < paths.n; i++)
		if (add_file(out, paths.items[i], e) < 0)
			return -1;
	/* Those that are no symbolic links may have hard ones. */
	for (size_t i = 0; i < ARRAY_LEN(linkable); i++) {
		AUTO(freep)
		char *path = xasprintf("%s/%s", s->home.path, linkable[i]);

		if (add_file(out, path, e) < 0)
			return -1;
	}
	return 0;
}

void hide_set_fini(struct hide_set *h)
{
	free(h->files);
	*h = (struct hide_set){0};
}

static bool same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool hide_set_has(const struct hide_set *h, const struct stat *st)
{
	for (size_t i = 0; i < h->count; i++)
		if (same_file(&h->files[i], st))
			return true;
	return false;
}

bool hide_set_holds(const struct hide_set *h, int folder)
{
	AUTO(closep) int above = -1;
	struct stat st, below = {0};

	/* Up to the root, which is its own parent, or a folder that is shut. */
	while (fstat(folder, &st) == 0 && !same_file(&st, &below)) {
		if (hide_set_has(h, &st))
			return true;
		below = st;
		folder = openat(folder, "..", O_PATH | O_CLOEXEC);
		closep(&above);
		above = folder;
	}
	return false;
}
