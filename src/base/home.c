#include "base/home.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static int make_folders(const char *path, struct err *e)
{
	struct slice whole = slice_str(path);

	for (size_t len = 1; len <= whole.len; len++) {
		if (len < whole.len && path[len] != '/')
			continue;
		AUTO(freep) char *part = slice_dup(slice_head(whole, len));
		if (mkdir(part, 0700) < 0 && errno != EEXIST)
			return err_sys(e, "make %s", part);
	}
	return 0;
}

static int make_private(int fd, struct err *e)
{
	struct stat st;

	if (fstat(fd, &st) < 0)
		return err_sys(e, "stat");
	if (st.st_uid != geteuid())
		return err_set(
			e, ERR_DENIED,
			"it belongs to user %u; set AIRLOCK_HOME to a folder of your own",
			st.st_uid);
	if (st.st_mode & S_IWOTH)
		return err_set(
			e, ERR_DENIED,
			"anyone can write to it; set AIRLOCK_HOME to a private folder");
	if ((st.st_mode & ACCESSPERMS) != 0700 && fchmod(fd, 0700) < 0)
		return err_sys(e, "set its mode to 0700");
	return 0;
}

static int open_private(const char *path, struct home *out, struct err *e)
{
	AUTO(closep) int fd = open(path, OPEN_FOLDER);

	if (fd < 0 && errno == ENOENT) {
		if (make_folders(path, e) < 0)
			return -1;
		fd = open(path, OPEN_FOLDER);
	}
	if (fd < 0 || realpath(path, out->path) == NULL)
		return err_sys(e, "open");
	if (make_private(fd, e) < 0)
		return -1;
	out->fd = TAKE_FD(fd);
	return 0;
}

int home_open_at(const char *path, struct home *out, struct err *e)
{
	out->fd = -1;
	if (open_private(path, out, e) < 0)
		return err_wrap(e, "state folder %s", path);
	return 0;
}

int home_open(struct home *out, struct err *e)
{
	static const struct {
		const char *variable, *below;
		bool may_be_relative;
	} places[] = {
		{"AIRLOCK_HOME", "", true},
		{"XDG_STATE_HOME", "/airlock", false},
		{"HOME", "/.local/state/airlock", false},
	};

	out->fd = -1;
	for (size_t i = 0; i < ARRAY_LEN(places); i++) {
		const char *top = getenv(places[i].variable);

		if (top == NULL || top[0] == '\0' ||
		    (top[0] != '/' && !places[i].may_be_relative))
			continue;
		AUTO(freep) char *path = NULL;
		path = xasprintf("%s%s", top, places[i].below);
		return home_open_at(path, out, e);
	}
	return err_set(e, ERR_NOT_FOUND,
		       "there is no state folder; set AIRLOCK_HOME or HOME");
}

void home_close(struct home *h)
{
	closep(&h->fd);
}

int home_subfolder(int dir, const char *name, struct err *e)
{
	int fd = openat(dir, name, OPEN_FOLDER | O_NOFOLLOW);

	if (fd < 0 && errno == ENOENT &&
	    (mkdirat(dir, name, 0700) == 0 || errno == EEXIST))
		fd = openat(dir, name, OPEN_FOLDER | O_NOFOLLOW);
	if (fd < 0)
		return err_sys(e, "open %s in the state folder", name);
	return fd;
}

/* An address holds 108 bytes, so the folder is named by its descriptor. */
static struct sockaddr_un socket_address(int dir, const char *name)
{
	struct sockaddr_un sun = {.sun_family = AF_UNIX};
	int len = snprintf(sun.sun_path, sizeof(sun.sun_path),
			   "/proc/self/fd/%d/%s", dir, name);

	REQUIRE((size_t)len < sizeof(sun.sun_path));
	return sun;
}

int home_listen(int dir, const char *name, struct err *e)
{
	struct sockaddr_un sun = socket_address(dir, name);
	int type = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;
	AUTO(closep) int fd = socket(AF_UNIX, type, 0);

	if (fd < 0 || (unlinkat(dir, name, 0) < 0 && errno != ENOENT) ||
	    bind(fd, (struct sockaddr *)&sun, sizeof(sun)) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return err_sys(e, "listen on %s", name);
	return TAKE_FD(fd);
}

static int connect_to(int dir, const char *name, int flags, struct err *e)
{
	struct sockaddr_un sun = socket_address(dir, name);
	AUTO(closep)
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);

	if (fd >= 0 && connect(fd, (struct sockaddr *)&sun, sizeof(sun)) == 0)
		return TAKE_FD(fd);
	err_fill_sys(e, "connect to %s", name);
	if (e->sys == ENOENT || e->sys == ECONNREFUSED)
		e->code = ERR_UNAVAILABLE;
	return -1;
}

int home_connect(int dir, const char *name, struct err *e)
{
	return connect_to(dir, name, 0, e);
}

int home_connect_now(int dir, const char *name, struct err *e)
{
	return connect_to(dir, name, SOCK_NONBLOCK, e);
}
