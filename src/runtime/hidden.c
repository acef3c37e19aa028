#include "runtime/hidden.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "runtime/path.h"

void hidden_append(struct hidden *h, const char *path, bool missing)
{
	h->paths = xreallocarray(h->paths, h->count + 1, sizeof(*h->paths));
	h->paths[h->count++] = (struct hidden_path){xstrdup(path), missing};
}

bool hidden_holds(const struct hidden *h, const char *path)
{
	for (size_t i = 0; i < h->count; i++)
		if (path_below(path, h->paths[i].path) != NULL)
			return true;
	return false;
}

/* Returns 0 and the id of the mount that path is on, or -1 and errno. */
static int mount_id(const char *path, uint64_t *id)
{
	struct statx st;

	if (statx(AT_FDCWD, path, AT_NO_AUTOMOUNT, STATX_MNT_ID, &st) < 0)
		return -1;
	*id = st.stx_mnt_id;
	return 0;
}

static void add_alias(struct hidden *h, const struct mount_entry *m,
		      const char *rest, bool missing)
{
	AUTO(freep) char *path = path_join(m->point, rest);
	uint64_t id = 0;

	/* Another mount lies over this one, and no sandbox can lift it. */
	if (!missing && mount_id(path, &id) < 0 && errno == ENOENT)
		return;
	hidden_append(h, path, missing);
}

/* `inner` is a path from the root of home's file system. */
static void add_aliases(struct hidden *h, const struct mount_entry *home,
			const char *inner, bool missing,
			const struct mount_table *table)
{
	for (size_t i = 0; i < table->count; i++) {
		const struct mount_entry *m = &table->entries[i];
		const char *rest = path_below(inner, m->root);

		if (m == home || strcmp(m->device, home->device) != 0)
			continue;
		if (rest != NULL)
			add_alias(h, m, rest, missing);
		else if (path_below(m->root, inner) != NULL)
			add_alias(h, m, "", missing);
	}
}

/* Of path, which is on the mount `id`, and of whatever is mounted within it. */
static void add_all_aliases(struct hidden *h, const char *path, uint64_t id,
			    bool missing, const struct mount_table *table)
{
	for (size_t i = 0; i < table->count; i++) {
		const struct mount_entry *m = &table->entries[i];
		const char *rest = path_below(path, m->point);

		if (m->id == id && rest != NULL) {
			AUTO(freep) char *inner = path_join(m->root, rest);

			add_aliases(h, m, inner, missing, table);
		} else if (rest == NULL && path_below(m->point, path) != NULL) {
			add_aliases(h, m, m->root, false, table);
		}
	}
}

int hidden_add(struct hidden *h, const char *path,
	       const struct mount_table *table, struct err *e)
{
	AUTO(freep) char *ancestor = xstrdup(path);
	AUTO(freep) char *real = NULL;
	size_t found = strlen(path);
	uint64_t id = 0;

	if (path[0] != '/')
		return err_set(e, ERR_INVALID, "hide %s: not absolute", path);
	while ((real = realpath(ancestor, NULL)) == NULL) {
		if (errno != ENOENT)
			return err_sys(e, "hide %s", path);
		/* A sandbox might make what it points to. */
		if (lstat(ancestor, &(struct stat){0}) == 0)
			return err_set(e, ERR_NOT_FOUND,
				       "%s is a link that leads nowhere",
				       ancestor);
		found = strlen(dirname(ancestor));
	}
	if (mount_id(real, &id) < 0)
		return err_sys(e, "hide %s", path);

	const char *absent = path + found + strspn(path + found, "/");
	bool missing = absent[0] != '\0';
	AUTO(freep) char *whole = path_join(real, absent);

	hidden_append(h, whole, missing);
	add_all_aliases(h, whole, id, missing, table);
	return 0;
}

void hidden_fini(struct hidden *h)
{
	for (size_t i = 0; i < h->count; i++)
		free(h->paths[i].path);
	free(h->paths);
	*h = (struct hidden){0};
}
