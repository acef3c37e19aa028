/* Blobs as files. Each is written under another name, synced, and renamed. */
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/home.h"
#include "base/mem.h"
#include "base/text.h"
#include "store/blob.h"

#define PARTS BLOB_AREAS /* one more area, for puts under way */
#define PART_NAME_BYTES 16

static const char *const area_names[] = {
	[BLOB_MANIFESTS] = "manifests",
	[BLOB_CHUNKS] = "chunks",
	[PARTS] = "parts",
};

struct folder_blobs {
	struct blobs base;
	int areas[ARRAY_LEN(area_names)];
	int lock;
};

static struct folder_blobs *folder_of(struct blobs *b)
{
	return CONTAINER_OF(b, struct folder_blobs, base);
}

/*
 * A hold is a lock on one byte of an empty file, chosen by FNV-1a. So there is
 * one descriptor however many are held, and nothing to clean up.
 */
static off_t place_of(enum blob_area area, const char *name)
{
	uint64_t hash = 0xcbf29ce484222325U ^ area;

	for (; *name != '\0'; name++)
		hash = (hash ^ (uint8_t)*name) * 0x100000001b3U;
	return (off_t)(hash >> 2);
}

static int folder_hold(struct blobs *b, enum blob_area area, const char *name,
		       enum blob_hold how, struct err *e)
{
	static const struct {
		int command;
		short type;
	} ways[] = {
		[BLOB_RELEASE] = {F_OFD_SETLK, F_UNLCK},
		[BLOB_SHARE] = {F_OFD_SETLKW, F_RDLCK},
		[BLOB_OWN] = {F_OFD_SETLKW, F_WRLCK},
		[BLOB_TRY_OWN] = {F_OFD_SETLK, F_WRLCK},
	};
	struct flock range = {.l_type = ways[how].type,
			      .l_start = place_of(area, name),
			      .l_len = 1};

	while (fcntl(folder_of(b)->lock, ways[how].command, &range) < 0) {
		if (errno == EAGAIN)
			return err_set(e, ERR_UNAVAILABLE, "%s/%s is in use",
				       area_names[area], name);
		if (errno != EINTR)
			return err_sys(e, "lock %s/%s", area_names[area], name);
	}
	return 0;
}

static void folder_release_all(struct blobs *b)
{
	fcntl(folder_of(b)->lock, F_OFD_SETLK,
	      &(struct flock){.l_type = F_UNLCK});
}

static int folder_get(struct blobs *b, enum blob_area area, const char *name,
		      size_t most, struct buf *out, struct err *e)
{
	int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
	AUTO(closep) int fd = openat(folder_of(b)->areas[area], name, flags);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return err_sys(e, "open %s/%s", area_names[area], name);
	for (size_t left = MIN(most, (size_t)st.st_size); left > 0;) {
		uint8_t *room = buf_reserve(out, left);

		REQUIRE(room != NULL);
		ssize_t n = read(fd, room, left);
		if (n < 0)
			return err_sys(e, "read %s/%s", area_names[area], name);
		if (n == 0)
			break;
		buf_commit(out, (size_t)n);
		left -= (size_t)n;
	}
	return 0;
}

static int write_part(int parts, const char *part, struct slice content,
		      struct err *e)
{
	int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
	AUTO(closep) int fd = openat(parts, part, flags, 0600);

	if (fd < 0)
		return err_sys(e, "create");
	if (fd_write_all(fd, content, e) < 0)
		return -1;
	return fdatasync(fd) < 0 ? err_sys(e, "sync") : 0;
}

static int folder_put(struct blobs *b, enum blob_area area, const char *name,
		      struct slice content, struct err *e)
{
	const int *areas = folder_of(b)->areas;
	uint8_t random[PART_NAME_BYTES];
	char part[2 * sizeof(random) + 1] = "";
	struct buf text = buf_over(part, sizeof(part));
	struct err ignored;

	REQUIRE(getentropy(random, sizeof(random)) == 0);
	text_hex(&text, slice_of(random, sizeof(random)));
	if (folder_hold(b, PARTS, part, BLOB_OWN, e) < 0)
		return -1;

	int result = write_part(areas[PARTS], part, content, e);
	if (result == 0 && renameat(areas[PARTS], part, areas[area], name) < 0)
		result = err_sys(e, "rename");
	if (result < 0) {
		unlinkat(areas[PARTS], part, 0);
		err_prefix(e, "%s/%s", area_names[area], name);
	}
	folder_hold(b, PARTS, part, BLOB_RELEASE, &ignored);
	return result;
}

static int folder_remove(struct blobs *b, enum blob_area area, const char *name,
			 struct err *e)
{
	if (unlinkat(folder_of(b)->areas[area], name, 0) < 0 && errno != ENOENT)
		return err_sys(e, "remove %s/%s", area_names[area], name);
	return 0;
}

static int visit_file(int dir, const char *name, blob_visit *visit, void *arg,
		      struct err *e)
{
	struct stat st;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : err_sys(e, "look at %s", name);

	struct blob_listed listed = {
		.name = name,
		.size = (uint64_t)st.st_size,
		.written_ns = (uint64_t)st.st_mtim.tv_sec * 1000000000 +
			      (uint64_t)st.st_mtim.tv_nsec,
	};
	return visit(arg, &listed, e);
}

/* A list that is cut short must fail: collection deletes what it omits. */
static int folder_list(struct blobs *b, enum blob_area area, blob_visit *visit,
		       void *arg, struct err *e)
{
	AUTO(closedirp) DIR *list = dir_list(folder_of(b)->areas[area], ".");

	while (list != NULL) {
		errno = 0;

		const char *name = dir_next(list);
		if (name == NULL && errno == 0)
			return 0;
		if (name == NULL)
			break;
		if (visit_file(dirfd(list), name, visit, arg, e) < 0)
			return -1;
	}
	return err_sys(e, "list %s", area_names[area]);
}

static int folder_sync(struct blobs *b, enum blob_area area, struct err *e)
{
	if (fsync(folder_of(b)->areas[area]) < 0)
		return err_sys(e, "sync %s", area_names[area]);
	return 0;
}

struct tidying {
	struct blobs *blobs;
	uint64_t freed;
};

static int tidy_part(void *arg, const struct blob_listed *part, struct err *e)
{
	struct tidying *t = arg;

	if (folder_hold(t->blobs, PARTS, part->name, BLOB_TRY_OWN, e) < 0)
		return e->code == ERR_UNAVAILABLE ? 0 : -1;
	if (folder_remove(t->blobs, PARTS, part->name, e) < 0)
		return -1;
	t->freed += part->size;
	return folder_hold(t->blobs, PARTS, part->name, BLOB_RELEASE, e);
}

static int folder_tidy(struct blobs *b, uint64_t *freed, struct err *e)
{
	struct tidying t = {b};
	int result = folder_list(b, PARTS, tidy_part, &t, e);

	*freed += t.freed;
	return result;
}

static void folder_free(struct blobs *b)
{
	struct folder_blobs *f = folder_of(b);

	for (size_t i = 0; i < ARRAY_LEN(f->areas); i++)
		closep(&f->areas[i]);
	closep(&f->lock);
	free(f);
}

static const struct blob_ops ops = {
	.get = folder_get,
	.put = folder_put,
	.remove = folder_remove,
	.list = folder_list,
	.sync = folder_sync,
	.hold = folder_hold,
	.release_all = folder_release_all,
	.tidy = folder_tidy,
	.free = folder_free,
};

static int open_areas(struct folder_blobs *f, int home, const char *tenant,
		      struct err *e)
{
	int flags = O_RDWR | O_NOFOLLOW | O_CLOEXEC;
	AUTO(closep) int top = home_subfolder(home, "snapshots", e);
	AUTO(closep) int own = top < 0 ? -1 : home_subfolder(top, tenant, e);

	if (own < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(f->areas); i++) {
		f->areas[i] = home_subfolder(own, area_names[i], e);
		if (f->areas[i] < 0)
			return -1;
	}
	/* The lock comes last, to show that the folders are on disk. */
	f->lock = openat(own, "lock", flags);
	if (f->lock < 0 && errno == ENOENT && fsync(own) == 0 &&
	    fsync(top) == 0 && fsync(home) == 0)
		f->lock = openat(own, "lock", flags | O_CREAT, 0600);
	return f->lock < 0 ? err_sys(e, "open snapshots/%s/lock", tenant) : 0;
}

int blobs_open_folder(int home, const char *tenant, struct blobs **out,
		      struct err *e)
{
	struct folder_blobs *f = NEW(struct folder_blobs);

	*f = (struct folder_blobs){{&ops}, {-1, -1, -1}, -1};
	if (open_areas(f, home, tenant, e) < 0) {
		folder_free(&f->base);
		return -1;
	}
	*out = &f->base;
	return 0;
}

struct linking {
	int from, to;
};

/* A chunk that was there already may since have been trimmed, or saved whole.
 */
static int link_one(void *arg, const struct blob_listed *b, struct err *e)
{
	const struct linking *l = arg;
	struct stat there;

	if (fstatat(l->to, b->name, &there, AT_SYMLINK_NOFOLLOW) == 0 &&
	    (uint64_t)there.st_size < b->size)
		unlinkat(l->to, b->name, 0);
	if (linkat(l->from, b->name, l->to, b->name, 0) < 0 &&
	    errno != EEXIST && errno != ENOENT)
		return err_sys(e, "link %s", b->name);
	return 0;
}

int blobs_link_folder(int home, int to, const char *tenant, struct err *e)
{
	AUTO(blobs_freep) struct blobs *ours = NULL;
	AUTO(blobs_freep) struct blobs *theirs = NULL;
	struct flock everything = {.l_type = F_RDLCK};

	if (blobs_open_folder(home, tenant, &ours, e) < 0 ||
	    blobs_open_folder(to, tenant, &theirs, e) < 0)
		return -1;
	if (fcntl(folder_of(ours)->lock, F_OFD_SETLKW, &everything) < 0)
		return err_sys(e, "lock snapshots/%s", tenant);
	for (enum blob_area area = 0; area < BLOB_AREAS; area++) {
		struct linking l = {folder_of(ours)->areas[area],
				    folder_of(theirs)->areas[area]};

		if (folder_list(ours, area, link_one, &l, e) < 0)
			return -1;
	}
	return 0;
}
