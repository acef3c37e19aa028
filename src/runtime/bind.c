#include "runtime/bind.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "runtime/path.h"

#define INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define FROZEN (INERT | MOUNT_ATTR_RDONLY)

static void insert(struct binds *list, struct bind b)
{
	size_t at = list->count;

	list->items =
		xreallocarray(list->items, ++list->count, sizeof(*list->items));
	for (; at > 0 && strcmp(list->items[at - 1].target, b.target) > 0; at--)
		list->items[at] = list->items[at - 1];
	list->items[at] = b;
}

int binds_add(struct binds *list, const char *source, const char *target,
	      unsigned flags, struct err *e)
{
	char real[PATH_MAX];

	if (realpath(source, real) == NULL)
		return flags & BIND_OPTIONAL ? 0
					     : err_sys(e, "mount %s", source);
	insert(list, (struct bind){xstrdup(real), xstrdup(target), flags, -1});
	return 0;
}

void binds_add_tree(struct binds *list, int tree, const char *what,
		    const char *target)
{
	insert(list, (struct bind){xstrdup(what), xstrdup(target), .tree = tree,
				   .st.st_mode = S_IFDIR});
}

void binds_fini(struct binds *list)
{
	for (size_t i = 0; i < list->count; i++) {
		free(list->items[i].source);
		free(list->items[i].target);
		closep(&list->items[i].tree);
	}
	free(list->items);
	*list = (struct binds){0};
}

/* The calls below return -1 and errno. C libraries wrap them only lately. */

static int tree_set(int tree, struct mount_attr attr)
{
	return (int)syscall(SYS_mount_setattr, tree, "",
			    AT_EMPTY_PATH | AT_RECURSIVE, &attr, sizeof(attr));
}

/* Private, so that no mount made on either side ever reaches the other. */
static int tree_copy(int place, uint64_t attributes)
{
	struct mount_attr attr = {.attr_set = attributes,
				  .propagation = MS_PRIVATE};
	AUTO(closep)
	int tree = (int)syscall(SYS_open_tree, place, "",
				OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC |
					AT_EMPTY_PATH | AT_RECURSIVE);

	return tree < 0 || tree_set(tree, attr) < 0 ? -1 : TAKE_FD(tree);
}

static int tree_attach(int tree, int place)
{
	return (int)syscall(SYS_move_mount, tree, "", place, "",
			    MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

static int empty_folder(void)
{
	AUTO(closep) int fs = (int)syscall(SYS_fsopen, "tmpfs", FSOPEN_CLOEXEC);

	if (fs < 0 ||
	    syscall(SYS_fsconfig, fs, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -1;
	return (int)syscall(SYS_fsmount, fs, FSMOUNT_CLOEXEC, FROZEN);
}

/* A device on a mount that allows none. */
static int unopenable_file(void)
{
	AUTO(closep) int null = path_open(AT_FDCWD, "/dev/null", 0);

	return null < 0 ? -1 : tree_copy(null, FROZEN);
}

static int cover(int place)
{
	struct stat st;

	if (fstat(place, &st) < 0)
		return -1;
	AUTO(closep)
	int blank = S_ISDIR(st.st_mode) ? empty_folder() : unopenable_file();
	return blank < 0 ? -1 : tree_attach(blank, place);
}

static int mount_on_itself(int place, uint64_t attributes)
{
	AUTO(closep) int tree = tree_copy(place, attributes);

	return tree < 0 ? -1 : tree_attach(tree, place);
}

int bind_freeze(const char *path, struct err *e)
{
	AUTO(closep) int place = path_open(AT_FDCWD, path, 0);

	if (place < 0 || mount_on_itself(place, FROZEN) < 0)
		return err_sys(e, "make %s read-only", path);
	return 0;
}

int bind_cover(const char *path, struct err *e)
{
	AUTO(closep) int place = path_open(AT_FDCWD, path, 0);

	if (place < 0 ? errno != ENOENT : cover(place) < 0)
		return err_sys(e, "cover %s", path);
	return 0;
}

int bind_open(struct bind *b, struct err *e)
{
	uint64_t attributes = b->flags & BIND_DEVICE	 ? MOUNT_ATTR_NOSUID
			      : b->flags & BIND_WRITABLE ? INERT
							 : FROZEN;

	if (b->tree >= 0)
		return 0;
	/* A link that has appeared since would defeat hide(). */
	AUTO(closep)
	int place = path_open(AT_FDCWD, b->source, RESOLVE_NO_SYMLINKS);
	if (place < 0 || fstat(place, &b->st) < 0)
		return err_sys(e, "mount %s", b->source);
	b->tree = tree_copy(place, attributes);
	return b->tree < 0 ? err_sys(e, "mount %s", b->source) : 0;
}

int bind_lend(struct bind *b, const struct ids *ids, struct err *e)
{
	mode_t owner_may = (b->st.st_mode >> 6) & (S_IROTH | S_IXOTH);
	bool is_public = (b->st.st_mode & owner_may) == owner_may;

	if (b->st.st_uid == 0 && is_public && !(b->flags & BIND_WRITABLE))
		return 0;
	AUTO(closep) int loan = ids_lend(ids, b->st.st_uid, b->st.st_gid, e);
	return loan < 0 ? -1 : bind_map_ids(b, loan, e);
}

int bind_map_ids(const struct bind *b, int namespace, struct err *e)
{
	struct mount_attr attr = {.attr_set = MOUNT_ATTR_IDMAP,
				  .userns_fd = (unsigned)namespace};

	return tree_set(b->tree, attr) < 0 ? err_sys(e, "map its ids") : 0;
}

int bind_attach_here(const struct bind *b, struct err *e)
{
	AUTO(closep) int place = path_open(AT_FDCWD, b->target, 0);

	if (place < 0 || tree_attach(b->tree, place) < 0)
		return err_sys(e, "mount %s", b->source);
	return 0;
}

int bind_detached(const char *path, struct err *e)
{
	AUTO(closep) int place = path_open(AT_FDCWD, path, 0);
	AUTO(closep) int tree = place < 0 ? -1 : tree_copy(place, FROZEN);
	int fd = tree < 0 ? -1 : openat(tree, ".", O_RDONLY | O_CLOEXEC);

	return fd < 0 ? err_sys(e, "copy the mount of %s", path) : fd;
}

/* Only ever on the sandbox's own file system, and for the parent's owner. */
static int make_entry(int dir, const char *name, bool folder, bool is_own,
		      struct err *e)
{
	struct stat root, parent;

	if (stat("/", &root) < 0 || fstat(dir, &parent) < 0)
		return err_sys(e, "%s", name);
	if (!is_own && parent.st_dev != root.st_dev)
		return err_set(
			e, ERR_NOT_FOUND,
			"\"%s\" does not exist in the mount that holds it",
			name);
	if ((folder ? mkdirat(dir, name, 0755)
		    : mknodat(dir, name, S_IFREG | 0644, 0)) < 0)
		return err_sys(e, "make %s", name);
	if (parent.st_uid != root.st_uid &&
	    fchownat(dir, name, parent.st_uid, parent.st_gid, 0) < 0)
		return err_sys(e, "hand over %s", name);
	return 0;
}

/* Opens the target, making as much of it as is missing. */
static int open_target(const struct bind *b, struct err *e)
{
	AUTO(freep) char *parts = xstrdup(b->target + 1);
	AUTO(closep) int at = path_open(AT_FDCWD, "/", 0);
	bool on_kept = b->flags & BIND_ON_KEPT;

	for (char *rest = parts; at >= 0 && rest != NULL;) {
		const char *name = strsep(&rest, "/");
		bool folder = rest != NULL || S_ISDIR(b->st.st_mode);
		AUTO(closep) int dir = TAKE_FD(at);

		at = path_open(dir, name,
			       on_kept ? RESOLVE_NO_SYMLINKS
				       : RESOLVE_NO_MAGICLINKS);
		if (at < 0 && on_kept && errno == ELOOP)
			return err_set(
				e, ERR_DENIED,
				"\"%s\" is a link, which an earlier run may have made; name a place with none",
				name);
		if (at >= 0 || errno != ENOENT)
			continue;
		if (make_entry(dir, name, folder, on_kept, e) < 0)
			return -1;
		at = path_open(dir, name, RESOLVE_NO_SYMLINKS);
	}
	return at < 0 ? err_sys(e, "open it") : TAKE_FD(at);
}

/*
 * Covers `path`, which is below the source, or else the first folder on the way
 * that we cannot enter: a command has other ids than ours, and modes change.
 * Cuts `path` down to what it covered.
 *
 * A mount point cannot be renamed, so in a writable tree each folder on the way
 * becomes one: else a command could move what is hidden to where the next
 * sandbox would not look for it.
 */
static int cover_below(const struct bind *b, char *path)
{
	const char *below = path_below(path, b->source);
	AUTO(freep) char *parts = xstrdup(below);
	AUTO(closep) int at = fcntl(b->tree, F_DUPFD_CLOEXEC, 0);

	for (char *rest = parts; at >= 0 && rest != NULL;) {
		const char *name = strsep(&rest, "/");
		AUTO(closep) int dir = TAKE_FD(at);

		at = path_open(dir, name, RESOLVE_NO_SYMLINKS);
		if (at < 0 && errno == EACCES && name != parts) {
			path[(below - path) + (name - parts) - 1] = '\0';
			return cover(dir);
		}
		if (at >= 0 && rest != NULL && b->flags & BIND_WRITABLE) {
			if (mount_on_itself(at, INERT) < 0)
				return -1;
			closep(&at);
			at = path_open(dir, name, RESOLVE_NO_SYMLINKS);
		}
	}
	return at < 0 ? -1 : cover(at);
}

/* What is not where it was may be anywhere in the tree, so that is an error. */
static int hide(const struct bind *b, const struct hidden_path *h,
		struct hidden *covered, struct err *e)
{
	if (path_below(b->source, h->path) != NULL)
		return err_set(
			e, ERR_DENIED,
			"%s holds airlock's state or its key, which no sandbox may see",
			h->path);
	if (path_below(h->path, b->source) == NULL ||
	    hidden_holds(covered, h->path))
		return 0;
	if (h->missing)
		return err_set(
			e, ERR_DENIED,
			"%s must be hidden in it, and cannot be until it exists",
			h->path);

	AUTO(freep) char *path = xstrdup(h->path);
	if (cover_below(b, path) < 0)
		return err_sys(e, "hide %s", h->path);
	hidden_append(covered, path, false);
	return 0;
}

static int attach(const struct bind *b, const struct hidden *hidden,
		  struct err *e)
{
	AUTO(hidden_fini) struct hidden covered = {0};
	AUTO(closep) int place = open_target(b, e);
	struct stat st;

	if (place < 0)
		return -1;
	if (fstat(place, &st) == 0 &&
	    S_ISDIR(st.st_mode) != S_ISDIR(b->st.st_mode))
		return err_set(e, ERR_INVALID, "only one of them is a folder");
	if (tree_attach(b->tree, place) < 0)
		return err_sys(e, "attach it");
	if (b->flags & BIND_VOLUME)
		return 0;
	for (size_t i = 0; i < hidden->count; i++)
		if (hide(b, &hidden->paths[i], &covered, e) < 0)
			return -1;
	return 0;
}

int bind_attach(const struct bind *b, const struct hidden *hidden,
		struct err *e)
{
	if (attach(b, hidden, e) < 0)
		return err_wrap(e, "mount %s at %s", b->source, b->target);
	return 0;
}
