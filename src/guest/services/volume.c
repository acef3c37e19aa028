/* The service of wire/volume.h. It runs as root. */
#include "wire/volume.h"

#include <errno.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/text.h"
#include "guest/services/call.h"
#include "guest/services/path.h"

#define DEFAULT_OWNER 1000 /* "user", who can then change it */
#define FILE_MODE 0644
#define FOLDER_MODE 0755
#define UNSET UINT32_MAX

struct request {
	char path[PATH_MAX];
	uint32_t uid, gid, mode, number;
};

/* A file that is being written, beside its place. */
struct staged {
	int fd;
	char path[PATH_MAX];
};

static uint32_t given_or(uint32_t given, uint32_t otherwise)
{
	return given != UNSET ? given : otherwise;
}

/* In airlock-volume we are the first process. */
static bool is_on_host(void)
{
	return getpid() == 1;
}

static int check_room(struct err *e)
{
	if (!is_on_host())
		return 0;

	AUTO(closep) int root = open("/", O_PATH | O_CLOEXEC);
	if (!volume_disk_is_low(root, false))
		return 0;
	errno = ENOSPC;
	return err_sys(e, "the server's disk is nearly full");
}

/* So that a new name outlasts a loss of power, as its content does. */
static int sync_parent(const char *path, struct err *e)
{
	char folder[PATH_MAX];

	path_parent(path, folder);

	AUTO(closep) int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 || fsync(fd) < 0 ? err_sys(e, "sync %s", folder) : 0;
}

static uint64_t ms_of(struct timespec t)
{
	return t.tv_sec < 0 ? 0
			    : (uint64_t)MIN(t.tv_sec, INT64_MAX / 2000) * 1000 +
				      (uint64_t)t.tv_nsec / 1000000;
}

static void say_entry(const char *path, const struct stat *st)
{
	char target[PATH_MAX];
	uint8_t room[RECORD_BODY_MAX];
	struct buf body = buf_over(room, sizeof(room));
	ssize_t len = S_ISLNK(st->st_mode)
			      ? readlink(path, target, sizeof(target))
			      : 0;
	const struct file_entry entry = {
		.path = slice_str(path),
		.link_target = slice_of(target, (size_t)MAX(len, 0)),
		.mode = st->st_mode,
		.uid = st->st_uid,
		.gid = st->st_gid,
		.size = (uint64_t)st->st_size,
		.modified_ms = ms_of(st->st_mtim),
	};

	file_entry_put(&body, &entry);
	buf_be64(&body, ms_of(st->st_atim));
	buf_be64(&body, ms_of(st->st_ctim));
	call_say(RECORD_ENTRY, buf_slice(&body));
}

/* What would lie beneath a file is as missing as anything else. */
static int not_reached(const char *path, struct err *e)
{
	if (errno == ENOTDIR)
		errno = ENOENT;
	return err_sys(e, "%s", path);
}

static int do_stat(struct request *r, struct err *e)
{
	struct stat st;

	if (lstat(r->path, &st) < 0)
		return not_reached(r->path, e);
	say_entry(r->path, &st);
	return 0;
}

static int set_status(const char *path, uint32_t uid, uint32_t gid,
		      uint32_t mode, struct err *e)
{
	if ((uid != UNSET || gid != UNSET) && chown(path, uid, gid) < 0)
		return errno == EINVAL
			       ? err_set(e, ERR_INVALID,
					 "this server's sandboxes have no such uid or gid")
			       : not_reached(path, e);
	return mode != UNSET && chmod(path, mode) < 0 ? not_reached(path, e)
						      : 0;
}

static int do_change(struct request *r, struct err *e)
{
	return set_status(r->path, r->uid, r->gid, r->mode, e) < 0
		       ? -1
		       : do_stat(r, e);
}

static int do_remove(struct request *r, struct err *e)
{
	struct stat st;

	if (strcmp(r->path, "/") == 0)
		return err_set(e, ERR_INVALID,
			       "a volume's root cannot be removed");
	if (lstat(r->path, &st) < 0)
		return not_reached(r->path, e);
	if (dir_remove(AT_FDCWD, r->path) < 0)
		return err_sys(e, "remove %s", r->path);
	return 0;
}

static int say_listed(UNUSED void *arg, const char *path, const struct stat *st,
		      UNUSED struct err *e)
{
	if (strlen(path) < PATH_MAX)
		say_entry(path, st);
	return 0;
}

static int do_list(struct request *r, struct err *e)
{
	return list_folder(r->path, given_or(r->number, 1), say_listed, NULL,
			   e);
}

static int make_folder(const struct request *r, const char *path, uint32_t mode,
		       bool may_exist, struct err *e)
{
	struct stat st;

	if (may_exist && stat(path, &st) == 0 && S_ISDIR(st.st_mode))
		return 0;
	if (check_room(e) < 0)
		return -1;
	if (mkdir(path, FOLDER_MODE) < 0)
		return errno == EEXIST && may_exist && stat(path, &st) == 0 &&
				       S_ISDIR(st.st_mode)
			       ? 0
			       : err_sys(e, "make %s", path);
	if (set_status(path, given_or(r->uid, DEFAULT_OWNER),
		       given_or(r->gid, DEFAULT_OWNER), mode, e) == 0)
		return sync_parent(path, e);
	rmdir(path);
	return -1;
}

static int make_parents(struct request *r, struct err *e)
{
	for (char *at = r->path; (at = strchr(at + 1, '/')) != NULL;) {
		*at = '\0';
		int result = make_folder(r, r->path, FOLDER_MODE, true, e);

		*at = '/';
		if (result < 0)
			return -1;
	}
	return 0;
}

static int do_mkdir(struct request *r, struct err *e)
{
	bool force = r->number == 1;

	if ((force && make_parents(r, e) < 0) ||
	    make_folder(r, r->path, given_or(r->mode, FOLDER_MODE), force, e) <
		    0)
		return -1;
	return do_stat(r, e);
}

static int do_read(struct request *r, struct err *e)
{
	AUTO(closep)
	int fd = open(r->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	uint8_t room[RECORD_BODY_MAX];
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return not_reached(r->path, e);
	if (!S_ISREG(st.st_mode))
		return err_set(e, ERR_INVALID, "%s is not a file", r->path);
	call_say_size((uint64_t)st.st_size);
	for (uint64_t left = (uint64_t)st.st_size; left > 0;) {
		ssize_t n = read(fd, room, MIN(left, sizeof(room)));

		if (n < 0)
			return err_sys(e, "read %s", r->path);
		if (n == 0)
			return err_set(e, ERR_FAILED,
				       "%s shrank while it was read", r->path);
		call_say(RECORD_DATA, slice_of(room, (size_t)n));
		left -= (uint64_t)n;
	}
	return 0;
}

static void staged_fini(struct staged *s)
{
	if (s->fd >= 0)
		unlink(s->path);
	closep(&s->fd);
}

/*
 * The guest kills a service whose caller has left. So another process waits for
 * our end, and then removes the file if it is still there.
 */
static int post_janitor(const char *path, struct err *e)
{
	int life[2];
	char none = 0;

	if (pipe2(life, O_CLOEXEC) < 0)
		return err_sys(e, "make a pipe");

	pid_t pid = fork();
	if (pid == 0) {
		if (setsid() > 0 && dup2(life[0], STDIN_FILENO) == 0 &&
		    close_range(1, ~0U, 0) == 0 &&
		    read(STDIN_FILENO, &none, 1) == 0)
			unlink(path);
		_exit(0);
	}
	closep(&life[0]);
	return pid < 0 ? err_sys(e, "start a process") : 0;
}

static int stage(const char *place, struct staged *out, struct err *e)
{
	uint8_t random[8];
	char folder[PATH_MAX], name[NAME_MAX] = "";
	struct buf text = buf_over(name, sizeof(name) - 1);

	if (getentropy(random, sizeof(random)) < 0)
		return err_sys(e, "name a file");
	buf_str(&text, STAGED_PREFIX);
	text_hex(&text, slice_of(random, sizeof(random)));
	path_parent(place, folder);
	if (check_room(e) < 0 || path_child(folder, name, out->path, e) < 0 ||
	    (!is_on_host() && post_janitor(out->path, e) < 0))
		return -1;
	out->fd =
		open(out->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return out->fd < 0 ? err_sys(e, "write %s", place) : 0;
}

static int receive(int fd, struct err *e)
{
	AUTO(call_input_fini) struct call_input in = {.fd = STDIN_FILENO};
	struct record r;

	while (call_hear(&in, &r, e) == 0) {
		if (r.type != RECORD_DATA)
			return fsync(fd) < 0 ? err_sys(e, "sync it") : 0;
		if (check_room(e) < 0 ||
		    fd_write_all(fd, rd_rest(&r.body), e) < 0)
			break;
	}
	return -1;
}

/* A file that it replaces passes on its owner and mode. */
static int do_write(struct request *r, struct err *e)
{
	AUTO(staged_fini) struct staged staged = {.fd = -1};
	bool force = r->number == 1;
	struct stat old;
	bool exists = lstat(r->path, &old) == 0;

	if (exists && (!force || S_ISDIR(old.st_mode))) {
		errno = EEXIST;
		return err_sys(e, "write %s", r->path);
	}
	if (!exists || !S_ISREG(old.st_mode))
		old = (struct stat){.st_uid = DEFAULT_OWNER,
				    .st_gid = DEFAULT_OWNER,
				    .st_mode = FILE_MODE};
	if ((force && make_parents(r, e) < 0) ||
	    stage(r->path, &staged, e) < 0 ||
	    set_status(staged.path, given_or(r->uid, old.st_uid),
		       given_or(r->gid, old.st_gid),
		       given_or(r->mode, old.st_mode & ACCESSPERMS), e) < 0)
		return -1;
	if (receive(staged.fd, e) < 0)
		return err_wrap(e, "%s", r->path);
	if (renameat2(AT_FDCWD, staged.path, AT_FDCWD, r->path,
		      force ? 0 : RENAME_NOREPLACE) < 0)
		return err_sys(e, "write %s", r->path);
	closep(&staged.fd);
	return sync_parent(r->path, e) < 0 ? -1 : do_stat(r, e);
}

static uint32_t number_of(const char *arg)
{
	return arg[0] != '\0' ? (uint32_t)call_number(arg) : UNSET;
}

int serve_volume(char *const *args, struct err *e)
{
	static const struct {
		const char *name;
		int (*run)(struct request *r, struct err *e);
	} verbs[] = {
		{"stat", do_stat},     {"change", do_change},
		{"remove", do_remove}, {"list", do_list},
		{"mkdir", do_mkdir},   {"read", do_read},
		{"write", do_write},
	};
	const char *root = args[VOLUME_ARG_ROOT];
	struct request r = {
		.uid = number_of(args[VOLUME_ARG_UID]),
		.gid = number_of(args[VOLUME_ARG_GID]),
		.mode = number_of(args[VOLUME_ARG_MODE]),
		.number = number_of(args[VOLUME_ARG_NUMBER]),
	};

	if ((strcmp(root, "/") != 0 && chroot(root) < 0) || chdir("/") < 0)
		return err_sys(e, "enter %s", root);
	if (path_absolute(args[VOLUME_ARG_PATH], r.path, e) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(verbs); i++)
		if (strcmp(args[VOLUME_ARG_VERB], verbs[i].name) == 0)
			return verbs[i].run(&r, e);
	return err_set(e, ERR_FAILED, "a volume has no such verb");
}
