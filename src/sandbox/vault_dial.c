#include "sandbox/vault_dial.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/home.h"
#include "base/spawn.h"
#include "wire/vault.h"

#define SOCKET_NAME "socket"
#define LOG_MAX ((off_t)(64 * KIB))

/* A vault outlives the call that started it, so the next start reaps it. */
static struct child last_started = {.pidfd = -1};

static void forget_last_started(void)
{
	struct pollfd exited = {last_started.pidfd, POLLIN};

	if (poll(&exited, 1, 0) > 0)
		child_reap(&last_started);
	closep(&last_started.pidfd);
}

/* Only a vault that crashes writes here. Having no log stops nothing. */
static int open_log(const struct home *home)
{
	int flags = O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC;
	struct stat st;

	if (fstatat(home->fd, VAULT_LOG, &st, 0) == 0 && st.st_size > LOG_MAX)
		flags |= O_TRUNC;

	int fd = openat(home->fd, VAULT_LOG, flags, 0600);
	return fd >= 0 ? fd : SPAWN_NULL;
}

/* The socket listens before the vault runs, so nobody has to poll for it. */
static int start(const struct home *home, int folder, struct err *e)
{
	const char *const argv[] = {"airlock-vault", home->path, NULL};
	AUTO(closep) int log = open_log(home);
	AUTO(closep) int listener = home_listen(folder, SOCKET_NAME, e);
	const int fds[] = {SPAWN_NULL, SPAWN_NULL,
			   log, [VAULT_FD_LISTENER] = listener};

	if (listener < 0)
		return -1;

	AUTO(closep) int fd = home_connect(folder, SOCKET_NAME, e);
	forget_last_started();
	if (fd < 0 || spawn(argv, fds, ARRAY_LEN(fds), &last_started, e) < 0)
		return -1;
	return TAKE_FD(fd);
}

/* The lock lasts until the caller closes the folder. */
static int connect_or_start(const struct home *home, int folder, struct err *e)
{
	int fd = home_connect(folder, SOCKET_NAME, e);

	if (fd >= 0 || e->code != ERR_UNAVAILABLE)
		return fd;
	if (flock(folder, LOCK_EX | LOCK_NB) < 0)
		return errno == EWOULDBLOCK ? -1
					    : err_sys(e, "lock its folder");
	/* Again: whoever had the lock last may have started one. */
	fd = home_connect(folder, SOCKET_NAME, e);
	if (fd >= 0 || e->code != ERR_UNAVAILABLE)
		return fd;
	return start(home, folder, e);
}

int vault_dial(const char *home_path, struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(closep) int folder = -1;
	AUTO(closep) int fd = -1;

	if (home_open_at(home_path, &home, e) < 0)
		return -1;
	folder = home_subfolder(home.fd, VAULT_FOLDER, e);
	if (folder >= 0)
		fd = connect_or_start(&home, folder, e);
	if (fd < 0)
		return err_wrap(e, "the vault of %s", home.path);
	if (!vault_peer_is_us(fd))
		return err_set(e, ERR_DENIED,
			       "the vault of %s runs as another user",
			       home.path);
	return TAKE_FD(fd);
}
