#include "runtime/cgroup_parent.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "runtime/path.h"

#define LIST_MAX (64 * KIB)
#define KEEPER_CGROUP "airlock.keepers"
#define OFFER_TRIES 5

static bool list_has(struct slice list, uint8_t separator, const char *word)
{
	while (list.len > 0)
		if (slice_eq(slice_cut(&list, separator), slice_str(word)))
			return true;
	return false;
}

static bool is_hierarchy(const struct mount_entry *m, const char *controller)
{
	if (controller == NULL)
		return strcmp(m->type, "cgroup2") == 0;
	return strcmp(m->type, "cgroup") == 0 &&
	       list_has(slice_str(m->options), ',', controller);
}

static char *find_folder(struct slice cgroup, const char *controller,
			 const struct mount_table *table)
{
	AUTO(freep) char *given = slice_dup(cgroup);
	char path[PATH_MAX];

	/* From outside its cgroup namespace, a process's path starts "/..". */
	if (!path_normalise(given, path))
		return NULL;
	for (size_t i = table->count; i-- > 0;) {
		const struct mount_entry *m = &table->entries[i];
		const char *rest = path_below(path, m->root);

		if (rest != NULL && is_hierarchy(m, controller))
			return path_join(m->point, rest);
	}
	return NULL;
}

/* Or each of a server's keepers would move them all one level further down. */
static struct slice before_vacating(struct slice cgroup)
{
	if (!slice_ends(cgroup, S("/" KEEPER_CGROUP)))
		return cgroup;
	return slice_head(cgroup, cgroup.len - strlen(KEEPER_CGROUP));
}

char *cgroup_own(struct slice membership, const char *controller,
		 const struct mount_table *table)
{
	while (membership.len > 0) {
		struct slice line = slice_cut(&membership, '\n');
		struct slice number = slice_cut(&line, ':');
		struct slice controllers = slice_cut(&line, ':');

		if (controller == NULL ? slice_eq(number, S("0"))
				       : list_has(controllers, ',', controller))
			return find_folder(before_vacating(line), controller,
					   table);
	}
	return NULL;
}

static bool file_lists(int dir, const char *file, const char *word)
{
	AUTO(buf_fini) struct buf text = buf_new(LIST_MAX);
	struct err ignored;

	return file_read(dir, file, &text, &ignored) == 0 &&
	       list_has(slice_trim(buf_slice(&text)), ' ', word);
}

static bool is_airlock(struct slice pid)
{
	AUTO(freep) char *path = xasprintf("/proc/%.*s/comm", SLICE_FMT(pid));
	AUTO(buf_fini) struct buf name = buf_new(LIST_MAX);
	struct err ignored;

	return file_read(AT_FDCWD, path, &name, &ignored) == 0 &&
	       slice_starts(buf_slice(&name), S("airlock"));
}

static bool vacate(int dir)
{
	AUTO(buf_fini) struct buf pids = buf_new(LIST_MAX);
	struct err ignored;

	if (file_read(dir, "cgroup.procs", &pids, &ignored) < 0)
		return false;
	for (struct slice rest = buf_slice(&pids); rest.len > 0;)
		if (!is_airlock(slice_cut(&rest, '\n')))
			return false;
	for (struct slice rest = buf_slice(&pids); rest.len > 0;) {
		struct slice pid = slice_cut(&rest, '\n');

		if ((mkdirat(dir, KEEPER_CGROUP, 0755) < 0 &&
		     errno != EEXIST) ||
		    knob_write(dir, KEEPER_CGROUP "/cgroup.procs", &ignored,
			       "%.*s", SLICE_FMT(pid)) < 0)
			return false;
	}
	return true;
}

bool cgroup_offer(const char *parent, const char *controller)
{
	AUTO(closep) int dir = path_open(AT_FDCWD, parent, 0);
	struct err ignored;

	if (dir < 0 || !file_lists(dir, "cgroup.controllers", controller))
		return false;
	if (file_lists(dir, "cgroup.subtree_control", controller))
		return true;
	/* The root, which has no type, is the one that may hold processes. */
	bool is_root = faccessat(dir, "cgroup.type", F_OK, 0) < 0;

	/* A server starts and ends processes meanwhile. */
	for (int i = 0; i < OFFER_TRIES; i++)
		if ((is_root || vacate(dir)) &&
		    knob_write(dir, "cgroup.subtree_control", &ignored, "+%s",
			       controller) == 0)
			return true;
	return false;
}
