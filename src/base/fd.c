#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#define READ_STEP (64 * KIB)
#define LINGER_MAX_NS 10000000

void closep(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(TAKE_FD(*fd));
	errno = saved;
}

static void on_interrupt(UNUSED int signo)
{
}

/* Turning SO_LINGER off would be a race, but any signal ends the wait. */
void close_shared(int *fd)
{
	static const struct itimerspec soon = {{0, LINGER_MAX_NS},
					       {0, LINGER_MAX_NS}};
	struct sigevent event = {.sigev_notify = SIGEV_SIGNAL,
				 .sigev_signo = SIGURG};
	sigset_t only;
	timer_t id;

	if (*fd < 0 || timer_create(CLOCK_MONOTONIC, &event, &id) < 0) {
		closep(fd);
		return;
	}
	signal(SIGURG, on_interrupt);
	sigemptyset(&only);
	sigaddset(&only, SIGURG);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	timer_settime(id, 0, &soon, NULL);
	closep(fd);
	timer_delete(id);
}

/* One may sit where another must go, so all first move out of the way. */
int fds_arrange(int *fds, int count, int *kept)
{
	*kept = fcntl(*kept, F_DUPFD_CLOEXEC, count);
	for (int i = 0; i < count; i++)
		fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, count);
	for (int i = 0; i < count; i++)
		if (dup2(fds[i], i) < 0)
			return -1;
	return 0;
}

int fd_nonblock(int fd, struct err *e)
{
	int flags = fcntl(fd, F_GETFL);

	if (flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0)
		return err_sys(e, "make a descriptor non-blocking");
	return 0;
}

int fd_write_all(int fd, struct slice s, struct err *e)
{
	while (s.len > 0) {
		ssize_t n = write(fd, s.ptr, s.len);

		if (n < 0 && errno != EINTR)
			return err_sys(e, "write");
		if (n > 0)
			s = slice_skip(s, (size_t)n);
	}
	return 0;
}

int fd_read_all(int fd, struct buf *out, struct err *e)
{
	for (;;) {
		size_t want = MIN(READ_STEP, out->cap - buf_len(out));
		uint8_t excess = 0;
		uint8_t *room = want > 0 ? buf_reserve(out, want) : &excess;

		REQUIRE(room != NULL);
		ssize_t n = read(fd, room, MAX(want, 1));
		if (n == 0)
			return 0;
		if (n < 0 && errno != EINTR)
			return err_sys(e, "read");
		if (n > 0 && want == 0)
			return err_set(e, ERR_LIMIT, "larger than %zu bytes",
				       out->cap);
		if (n > 0)
			buf_commit(out, (size_t)n);
	}
}

int file_read(int dir, const char *path, struct buf *out, struct err *e)
{
	AUTO(closep)
	int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	if (fd < 0)
		return err_sys(e, "%s", path);
	if (fd_read_all(fd, out, e) < 0)
		return err_wrap(e, "%s", path);
	return 0;
}

int file_write(int dir, const char *path, struct slice s, mode_t mode,
	       struct err *e)
{
	int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC;
	AUTO(closep) int fd = openat(dir, path, flags, mode);

	if (fd < 0)
		return err_sys(e, "%s", path);
	if (fd_write_all(fd, s, e) < 0)
		return err_wrap(e, "%s", path);
	return 0;
}
