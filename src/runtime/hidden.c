#include "runtime/hidden.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "runtime/path.h"

static void append(struct hidden *h, const char *folder, const char *rest,
		   bool missing)
{
	h->paths = xreallocarray(h->paths, h->count + 1, sizeof(*h->paths));
	h->paths[h->count++] =
		(struct hidden_path){path_join(folder, rest), missing};
}

/* The mount that a path is on; NULL if it has no line, as in a chroot. */
static const struct mount_entry *mount_of(const char *path,
					  const struct mount_table *table)
{
	struct statx st;

	if (statx(AT_FDCWD, path, AT_NO_AUTOMOUNT, STATX_MNT_ID, &st) < 0)
		return NULL;
	for (size_t i = 0; i < table->count; i++)
		if (table->entries[i].id == st.stx_mnt_id)
			return &table->entries[i];
	return NULL;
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
			append(h, m->point, rest, missing);
		else if (path_below(m->root, inner) != NULL)
			append(h, m->point, "", missing);
	}
}

int hidden_add(struct hidden *h, const char *path,
	       const struct mount_table *table, struct err *e)
{
	AUTO(freep) char *ancestor = xstrdup(path);
	AUTO(freep) char *real = NULL;
	size_t found = strlen(path);

	if (path[0] != '/')
		return err_set(e, ERR_INVALID, "hide %s: not absolute", path);
	while ((real = realpath(ancestor, NULL)) == NULL) {
		if (errno != ENOENT)
			return err_sys(e, "hide %s", path);
		found = strlen(dirname(ancestor));
	}

	const char *absent = path + found + strspn(path + found, "/");
	bool missing = absent[0] != '\0';
	AUTO(freep) char *whole = path_join(real, absent);
	const struct mount_entry *home = mount_of(real, table);
	const char *rest = home != NULL ? path_below(whole, home->point) : NULL;

	append(h, whole, "", missing);
	if (rest != NULL) {
		AUTO(freep) char *inner = path_join(home->root, rest);

		add_aliases(h, home, inner, missing, table);
	}
	return 0;
}

void hidden_fini(struct hidden *h)
{
	for (size_t i = 0; i < h->count; i++)
		free(h->paths[i].path);
	free(h->paths);
	*h = (struct hidden){0};
}
