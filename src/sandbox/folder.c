#include "sandbox/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/home.h"
#include "base/mem.h"
#include "base/text.h"
#include "sandbox/kept.h"

#define LIVE "live"
#define ENDED "ended"
#define LATEST "latest"
/* Marks: links that only hold their text, and are never followed. */
#define TENANT "tenant"
#define PINNED "pinned"
#define STARTED "started" /* the incarnation, a space, the host's boot id */
#define BOOT_ID "/proc/sys/kernel/random/boot_id"
#define STARTED_SIZE 64
#define PLACE_SIZE (sizeof(ENDED "/") + SANDBOX_ID_LEN)
#define DIGITS "0123456789abcdef"
#define CREATE_TRIES 8
#define CREATE_PAUSE_US 2000

/* In the order that a folder moves, so that a search cannot miss one. */
static const char *const shelves[] = {LIVE, ENDED, LIVE};

static const char *place(char out[static PLACE_SIZE], const char *shelf,
			 const char *id)
{
	snprintf(out, PLACE_SIZE, "%s/%s", shelf, id);
	return out;
}

bool folder_is_id(const char *name)
{
	return strlen(name) == SANDBOX_ID_LEN &&
	       strspn(name, DIGITS) == SANDBOX_ID_LEN;
}

static const char *list_next_id(DIR *list)
{
	const char *name;

	do
		name = dir_next(list);
	while (name != NULL && !folder_is_id(name));
	return name;
}

/* What cannot be removed stays for a later prune. */
static void discard(int dir, const char *name)
{
	UNUSED int left = dir_remove(dir, name);
}

int folder_new_id(char id[static SANDBOX_ID_LEN + 1], struct err *e)
{
	uint8_t bytes[SANDBOX_ID_LEN / 2];
	struct buf text = buf_over(id, SANDBOX_ID_LEN + 1);

	if (getentropy(bytes, sizeof(bytes)) < 0)
		return err_sys(e, "draw a sandbox id");
	text_hex(&text, slice_of(bytes, sizeof(bytes)));
	buf_u8(&text, '\0');
	return 0;
}

bool folder_id_of(const char *name, char id[static SANDBOX_ID_LEN + 1])
{
	static const char form[] = "sbx_00000000-0000-0000-0000-000000000000";

	if (strlen(name) != strlen(form))
		return false;
	for (size_t i = 0; form[i] != '\0'; i++)
		if (form[i] == '0' ? strchr(DIGITS, name[i]) == NULL
				   : name[i] != form[i])
			return false;
	const char *last = strrchr(name, '-');
	snprintf(id, SANDBOX_ID_LEN + 1, "%.4s%.12s", last - 4, last + 1);
	return true;
}

/* The locked folder, or -1 if someone holds it or has just retired it. */
static int claim(int live, const char *id)
{
	AUTO(closep) int fd = openat(live, id, DIR_OPEN);
	struct stat st;

	if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ||
	    fstatat(live, id, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return -1;
	return TAKE_FD(fd);
}

/* The link only holds the id: its text is read, and it is never followed. */
static int mark_latest(int home, const struct folder *f, struct err *e)
{
	if (symlinkat(f->id, f->fd, LATEST) < 0 ||
	    renameat(f->fd, LATEST, home, LATEST) < 0)
		return err_sys(e, "record the latest sandbox");
	return 0;
}

int folder_create(int home, struct folder *out, struct err *e)
{
	AUTO(closep) int live = home_subfolder(home, LIVE, e);

	out->fd = -1;
	if (live < 0)
		return -1;
	/* A sweep may take the folder for a dead one before we lock it. */
	for (int i = 0; i < CREATE_TRIES && out->fd < 0; i++) {
		if (folder_new_id(out->id, e) < 0)
			return -1;
		if (mkdirat(live, out->id, 0700) < 0)
			return err_sys(e, "make the sandbox's folder");
		out->fd = claim(live, out->id);
	}
	if (out->fd < 0)
		return err_sys(e, "lock the sandbox's folder");
	if (mark_latest(home, out, e) < 0) {
		folder_retire(home, out);
		return -1;
	}
	return 0;
}

/* Empty if it cannot be read, and then no reboot is noticed. */
static struct slice read_boot_id(struct buf *room)
{
	struct err ignored;

	if (file_read(AT_FDCWD, BOOT_ID, room, &ignored) < 0)
		return S("");
	return slice_trim(buf_slice(room));
}

int folder_note_start(const struct folder *f, uint32_t incarnation,
		      struct err *e)
{
	AUTO(buf_fini) struct buf room = buf_new(STARTED_SIZE);
	struct slice boot = read_boot_id(&room);
	char text[STARTED_SIZE], draft[STARTED_SIZE];

	snprintf(text, sizeof(text), "%u %.*s", incarnation, SLICE_FMT(boot));
	snprintf(draft, sizeof(draft), STARTED ".%d", getpid());
	if (symlinkat(text, f->fd, draft) < 0 ||
	    renameat(f->fd, draft, f->fd, STARTED) < 0)
		return err_sys(e, "mark the sandbox's folder");
	return 0;
}

bool folder_last_start(int folder, struct folder_start *out)
{
	AUTO(buf_fini) struct buf room = buf_new(STARTED_SIZE);
	char text[STARTED_SIZE] = "";
	uint64_t number = 0;

	if (readlinkat(folder, STARTED, text, sizeof(text) - 1) < 0)
		return false;
	struct slice then = slice_str(text), now = read_boot_id(&room);
	if (!slice_to_u64(slice_cut(&then, ' '), UINT32_MAX, &number))
		return false;
	out->incarnation = (uint32_t)number;
	out->before_reboot =
		then.len > 0 && now.len > 0 && !slice_eq(then, now);
	return true;
}

/* Whether that incarnation, or a later one, has been started. */
static bool has_started(int home, const char *id, uint32_t incarnation)
{
	AUTO(folder_close) struct folder f = {.fd = -1};
	struct folder_start last;
	struct err ignored;

	return folder_find(home, id, &f, &ignored) == 0 &&
	       folder_last_start(f.fd, &last) &&
	       last.incarnation >= incarnation;
}

/* One attempt, after which out->fd may still be -1. */
static int claim_as(int home, int live, struct folder *out, struct err *e)
{
	AUTO(closep) int ended = openat(home, ENDED, DIR_OPEN);
	char retired[PLACE_SIZE];
	struct folder_start last;

	/* It is locked first, or a sweep would take it for a dead one. */
	if (faccessat(home, place(retired, ENDED, out->id), F_OK, 0) == 0) {
		out->fd = claim(ended, out->id);
		if (out->fd >= 0 && renameat(ended, out->id, live, out->id) < 0)
			return err_sys(e, "bring back the sandbox's folder");
		return 0;
	}
	if (mkdirat(live, out->id, 0700) < 0 && errno != EEXIST)
		return err_sys(e, "make the sandbox's folder");
	out->fd = claim(live, out->id);
	if (out->fd < 0)
		return 0;
	/* It has been retired meanwhile, or has yet to be. */
	if (faccessat(home, retired, F_OK, 0) == 0) {
		unlinkat(live, out->id, AT_REMOVEDIR);
		folder_close(out);
	} else if (folder_last_start(out->fd, &last)) {
		folder_close(out);
	}
	return 0;
}

int folder_create_as(int home, const char *id, uint32_t incarnation,
		     struct folder *out, struct err *e)
{
	AUTO(closep) int live = home_subfolder(home, LIVE, e);

	out->fd = -1;
	if (live < 0)
		return -1;
	if (!folder_is_id(id))
		return err_set(e, ERR_INVALID, "\"%s\" is no sandbox id", id);
	memcpy(out->id, id, sizeof(out->id));
	/* A sweep or a listing may hold the lock for a moment. */
	for (int i = 0; !has_started(home, id, incarnation); i++) {
		if (out->fd >= 0)
			return 0;
		if (i == CREATE_TRIES)
			return err_set(e, ERR_UNAVAILABLE,
				       "the sandbox's folder is still in use");
		if (i > 0)
			usleep(CREATE_PAUSE_US);
		if (claim_as(home, live, out, e) < 0)
			return -1;
	}
	folder_retire(home, out);
	return 0;
}

int folder_make_capture(int folder, struct err *e)
{
	int fd = -1;

	if (dir_remove(folder, FOLDER_CAPTURE) < 0 ||
	    mkdirat(folder, FOLDER_CAPTURE, 0700) < 0 ||
	    (fd = openat(folder, FOLDER_CAPTURE, DIR_OPEN)) < 0)
		return err_sys(e, "make a folder for a capture");
	return fd;
}

void folder_close(struct folder *f)
{
	closep(&f->fd);
}

static bool is_kept(const char *name)
{
	return strcmp(name, FOLDER_LOG) == 0 || strcmp(name, FOLDER_END) == 0 ||
	       strcmp(name, TENANT) == 0 || strcmp(name, PINNED) == 0 ||
	       strcmp(name, STARTED) == 0 ||
	       slice_starts(slice_str(name), S(FOLDER_KEPT_PREFIX));
}

static void remove_scratch(int dir)
{
	AUTO(closedirp) DIR *list = dir_list(dir, ".");

	for (const char *name; (name = dir_next(list)) != NULL;)
		if (!is_kept(name))
			discard(dir, name);
}

void folder_retire(int home, struct folder *f)
{
	char from[PLACE_SIZE], to[PLACE_SIZE];

	if (f->fd < 0)
		return;
	remove_scratch(f->fd);
	mkdirat(home, ENDED, 0700);
	/* If this fails the folder stays behind for a later sweep. */
	renameat(home, place(from, LIVE, f->id), home, place(to, ENDED, f->id));
	folder_close(f);
	/* Ids end at random, so one run in 64 pays for all. */
	if (f->id[SANDBOX_ID_LEN - 1] == '0' && f->id[SANDBOX_ID_LEN - 2] < '4')
		folder_prune(home, FOLDER_KEEP);
}

static void sweep(int home, int live, const char *id,
		  bool (*clean_up)(const struct folder *dead))
{
	AUTO(folder_close) struct folder dead = {.fd = claim(live, id)};

	memcpy(dead.id, id, sizeof(dead.id));
	/* An empty one has no log: its run had yet to lock it. */
	if (dead.fd >= 0 && clean_up(&dead) &&
	    unlinkat(live, id, AT_REMOVEDIR) < 0)
		folder_retire(home, &dead);
}

void folder_sweep(int home, bool (*clean_up)(const struct folder *dead))
{
	AUTO(closedirp) DIR *list = dir_list(home, LIVE);

	for (const char *id; (id = list_next_id(list)) != NULL;)
		sweep(home, dirfd(list), id, clean_up);
}

void folder_sweep_one(int home, const char *id,
		      bool (*clean_up)(const struct folder *dead))
{
	AUTO(closep) int live = openat(home, LIVE, DIR_OPEN);

	if (live >= 0 && folder_is_id(id))
		sweep(home, live, id, clean_up);
}

bool folder_is_held(const struct folder *f)
{
	return flock(f->fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

int folder_connect(int home, const char *id, struct err *e)
{
	char path[PLACE_SIZE + sizeof(FOLDER_CONTROL)];

	snprintf(path, sizeof(path), LIVE "/%s/" FOLDER_CONTROL, id);
	int fd = home_connect_now(home, path, e);
	if (fd < 0 && e->code == ERR_UNAVAILABLE)
		return err_set(e, ERR_UNAVAILABLE,
			       "the sandbox is not running");
	if (fd < 0 && e->sys == EAGAIN)
		return err_set(e, ERR_LIMIT,
			       "the sandbox has too many callers");
	return fd;
}

void folder_each_running(int home,
			 void (*visit)(void *arg, const struct folder *f),
			 void *arg)
{
	AUTO(closedirp) DIR *list = dir_list(home, LIVE);

	for (const char *id; (id = list_next_id(list)) != NULL;) {
		AUTO(folder_close)
		struct folder f = {.fd = openat(dirfd(list), id, DIR_OPEN)};

		memcpy(f.id, id, sizeof(f.id));
		if (f.fd >= 0 && folder_is_held(&f))
			visit(arg, &f);
	}
}

static int add_mark(const struct folder *f, const char *name, const char *text,
		    struct err *e)
{
	if (symlinkat(text, f->fd, name) < 0 && errno != EEXIST)
		return err_sys(e, "mark the sandbox's folder");
	return 0;
}

int folder_mark(const struct folder *f, const char *tenant, bool pinned,
		struct err *e)
{
	if (tenant != NULL && add_mark(f, TENANT, tenant, e) < 0)
		return -1;
	return pinned ? add_mark(f, PINNED, f->id, e) : 0;
}

void folder_unpin(int home, const char *name)
{
	AUTO(folder_close) struct folder f = {.fd = -1};
	struct err ignored;

	if (folder_find(home, name, &f, &ignored) == 0)
		unlinkat(f.fd, PINNED, 0);
}

struct dated {
	char id[SANDBOX_ID_LEN + 1];
	char tenant[NAME_MAX + 1];
	struct timespec ended;
};

/* False if the folder must be left alone. */
static bool read_dated(int ended, const char *id, struct dated *out)
{
	AUTO(closep) int dir = openat(ended, id, DIR_OPEN);
	struct stat st;

	if (dir < 0 || fstatat(dir, PINNED, &st, AT_SYMLINK_NOFOLLOW) == 0 ||
	    errno != ENOENT || fstat(dir, &st) < 0)
		return false;
	*out = (struct dated){.ended = st.st_mtim};
	memcpy(out->id, id, sizeof(out->id));
	return readlinkat(dir, TENANT, out->tenant, NAME_MAX) >= 0 ||
	       errno == ENOENT;
}

static int by_tenant_newest_first(const void *left, const void *right)
{
	const struct dated *a = left, *b = right;
	int order = strcmp(a->tenant, b->tenant);

	if (order != 0)
		return order;
	if (a->ended.tv_sec != b->ended.tv_sec)
		return a->ended.tv_sec > b->ended.tv_sec ? -1 : 1;
	return (a->ended.tv_nsec < b->ended.tv_nsec) -
	       (a->ended.tv_nsec > b->ended.tv_nsec);
}

void folder_prune(int home, size_t keep)
{
	AUTO(closedirp) DIR *list = dir_list(home, ENDED);
	AUTO(freep) struct dated *all = NULL;
	size_t n = 0, room = 0;

	for (const char *id; (id = list_next_id(list)) != NULL;) {
		if (n == room) {
			room = 2 * room + FOLDER_KEEP;
			all = xreallocarray(all, room, sizeof(*all));
		}
		n += read_dated(dirfd(list), id, &all[n]);
	}
	if (n <= keep)
		return;
	qsort(all, n, sizeof(*all), by_tenant_newest_first);
	for (size_t i = keep; i < n; i++)
		if (strcmp(all[i].tenant, all[i - keep].tenant) == 0)
			discard(dirfd(list), all[i].id);
}

static int find_latest(int home, char id[static SANDBOX_ID_LEN + 1],
		       struct err *e)
{
	if (readlinkat(home, LATEST, id, SANDBOX_ID_LEN) < 0 ||
	    !folder_is_id(id))
		return err_set(
			e, ERR_NOT_FOUND,
			"no sandbox has run yet; start one with: airlock run -- COMMAND");
	return 0;
}

static int no_such_sandbox(const char *name, struct err *e)
{
	return err_set(
		e, ERR_NOT_FOUND,
		"there is no sandbox \"%s\"; give a name, an id, the start of one, or \"latest\"",
		name);
}

static int find_prefix(int home, const char *prefix,
		       char found[static SANDBOX_ID_LEN + 1], struct err *e)
{
	for (size_t i = 0; i < ARRAY_LEN(shelves) && prefix[0] != '\0'; i++) {
		AUTO(closedirp) DIR *list = dir_list(home, shelves[i]);

		for (const char *id; (id = list_next_id(list)) != NULL;) {
			if (!slice_starts(slice_str(id), slice_str(prefix)))
				continue;
			if (found[0] != '\0' && strcmp(found, id) != 0)
				return err_set(
					e, ERR_INVALID,
					"\"%s\" could be sandbox %s or %s; give more of the id",
					prefix, found, id);
			memcpy(found, id, SANDBOX_ID_LEN + 1);
		}
	}
	return found[0] == '\0' ? no_such_sandbox(prefix, e) : 0;
}

bool folder_is_reserved(const char *word)
{
	char id[SANDBOX_ID_LEN + 1];

	return strcmp(word, LATEST) == 0 || folder_is_id(word) ||
	       folder_id_of(word, id);
}

/* The last run of a kept sandbox. */
static bool find_kept(int home, const char *name,
		      char id[static SANDBOX_ID_LEN + 1])
{
	AUTO(freep) char *path = xasprintf(KEPT_SHELF "/%s/" KEPT_LAST, name);

	return strchr(name, '/') == NULL &&
	       readlinkat(home, path, id, SANDBOX_ID_LEN) > 0 &&
	       folder_is_id(id);
}

static int find_id(int home, const char *name,
		   char id[static SANDBOX_ID_LEN + 1], struct err *e)
{
	if (strcmp(name, LATEST) == 0)
		return find_latest(home, id, e);
	if (folder_is_id(name))
		memcpy(id, name, SANDBOX_ID_LEN + 1);
	else if (!folder_id_of(name, id) && !find_kept(home, name, id))
		return find_prefix(home, name, id, e);
	return 0;
}

int folder_find(int home, const char *name, struct folder *out, struct err *e)
{
	char path[PLACE_SIZE];

	*out = (struct folder){.fd = -1};
	if (find_id(home, name, out->id, e) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(shelves) && out->fd < 0; i++)
		out->fd = openat(home, place(path, shelves[i], out->id),
				 DIR_OPEN);
	if (out->fd < 0 && errno == ENOENT)
		return no_such_sandbox(name, e);
	if (out->fd < 0)
		return err_sys(e, "sandbox %s", out->id);
	return 0;
}
