/*
 * The guest is the first process of a pid namespace, as in every runtime: it
 * sees none of the kernel's threads. We stay outside, to say how it ended and
 * stop the machine.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/random.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/reboot.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "image/template.h"
#include "init/init.h"

#define STREAM_FD 3
#define UPPER_FD 4
#define STATUS_SAID 111 /* of a child that has said why it failed */
#define DESCRIPTORS_SOFT 65536
#define DESCRIPTORS_HARD 524288

/* Once at most: the host takes the last such line for the cause. */
static void say(const struct err *e)
{
	AUTO(closep)
	int fd = open("/dev/console", O_WRONLY | O_NOCTTY | O_CLOEXEC);

	dprintf(fd, "\n" BOOT_FAILED "%s\n", e->text);
	tcdrain(fd);
}

static int read_settings(struct boot_settings *out, struct err *e)
{
	AUTO(closep) int fd = open("/" BOOT_SETTINGS, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || read(fd, out, sizeof(*out)) != sizeof(*out) ||
	    unlink("/" BOOT_SETTINGS) < 0)
		return err_sys(e, "read the settings");
	return 0;
}

/*
 * Else a machine with no source of its own would wait for random numbers, and
 * those of one snapshot would all draw the same. Wipes the seed.
 */
static int seed_random(uint8_t seed[static BOOT_SEED_BYTES], struct err *e)
{
	AUTO(closep) int fd = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
	int bits = 8 * BOOT_SEED_BYTES;

	if (fd < 0 || write(fd, seed, BOOT_SEED_BYTES) < 0 ||
	    ioctl(fd, RNDADDTOENTCNT, &bits) < 0 ||
	    ioctl(fd, RNDRESEEDCRNG) < 0)
		return err_sys(e, "seed the random numbers");
	explicit_bzero(seed, BOOT_SEED_BYTES);
	return 0;
}

/* A booted snapshot is of a machine that waits here. */
static int await_start(enum vm_transport transport, int *stream, struct err *e)
{
	struct boot_start start;

	root_warm();
	if (transport_await_start(transport, stream, &start, e) < 0)
		return -1;
	if (clock_settime(
		    CLOCK_REALTIME,
		    &(struct timespec){start.seconds, start.nanoseconds}) < 0)
		return err_sys(e, "set the clock");
	return seed_random(start.seed, e);
}

static int arrange_descriptors(int stream, int upper, int *initramfs)
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	int fds[] = {null, null,
		     null, [STREAM_FD] = stream, [UPPER_FD] = upper};

	return fds_arrange(fds, ARRAY_LEN(fds), initramfs);
}

static int restrain(struct err *e)
{
	const struct rlimit descriptors = {DESCRIPTORS_SOFT, DESCRIPTORS_HARD};

	if (setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0 ||
	    setrlimit(RLIMIT_NOFILE, &descriptors) < 0)
		return err_sys(e, "set resource limits");
	if (prctl(PR_CAPBSET_DROP, (long)CAP_SYS_PTRACE) < 0)
		return err_sys(e, "give up tracing");
	return 0;
}

/* Returns only on failure. */
static int become_guest(const struct boot_settings *settings, int stream,
			struct err *e)
{
	int initramfs = open("/", O_PATH | O_CLOEXEC);

	if (initramfs < 0 || setsid() < 0 ||
	    unshare(CLONE_NEWCGROUP | CLONE_NEWNS) < 0)
		return err_sys(e, "make namespaces");
	int upper = root_enter(e);
	if (upper < 0 || restrain(e) < 0)
		return -1;
	if (settings->to_be_saved &&
	    await_start(settings->transport, &stream, e) < 0)
		return -1;
	/* They were shared so that our parent holds the stream, old or new. */
	if (unshare(CLONE_FILES) < 0 ||
	    arrange_descriptors(stream, upper, &initramfs) < 0)
		return err_sys(e, "arrange the guest's descriptors");
	if (fd_write_all(STREAM_FD, S(BOOT_READY), e) < 0 ||
	    fd_nonblock(STREAM_FD, e) < 0)
		return -1;
	syscall(SYS_execveat, initramfs, BOOT_GUEST,
		(const char *[]){BOOT_GUEST, NULL}, (const char *[]){NULL}, 0);
	return err_sys(e, "execute the guest");
}

/*
 * Fails, if only to say that the guest has ended, unless the child has said it.
 */
static int run_guest(const struct boot_settings *settings, int stream,
		     int cgroup, struct err *e)
{
	struct clone_args args = {.flags = CLONE_NEWPID | CLONE_FILES |
					   CLONE_INTO_CGROUP,
				  .exit_signal = SIGCHLD,
				  .cgroup = (unsigned)cgroup};
	pid_t pid = (pid_t)syscall(SYS_clone3, &args, sizeof(args));
	int status = 0;

	if (pid == 0) {
		become_guest(settings, stream, e);
		say(e);
		_exit(STATUS_SAID);
	}
	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		return err_sys(e, "run the guest");
	if (WIFSIGNALED(status))
		return err_set(e, ERR_FAILED, BOOT_SIGNALLED "%d",
			       WTERMSIG(status));
	if (WEXITSTATUS(status) == STATUS_SAID)
		return 0;
	return err_set(e, ERR_FAILED, "the guest exited with status %d",
		       WEXITSTATUS(status));
}

/* Returns only once the machine is of no more use. The stream stays open. */
static int run(struct err *e)
{
	struct boot_settings settings;

	if (mount_at("/dev", "devtmpfs", "devtmpfs", MS_NOSUID, NULL, e) < 0 ||
	    read_settings(&settings, e) < 0 ||
	    seed_random(settings.seed, e) < 0 ||
	    modules_load(settings.transport, e) < 0)
		return -1;
	int stream = transport_open(settings.transport, e);
	if (stream < 0)
		return -1;
	if (settings.trial) {
		if (fd_write_all(stream, S(BOOT_READY), e) == 0)
			pause();
		return -1;
	}
	if (sethostname(TEMPLATE_HOST_NAME, strlen(TEMPLATE_HOST_NAME)) < 0)
		return err_sys(e, "name the machine");
	if (mount_at("/proc", "proc", "proc", 0, NULL, e) < 0)
		return -1;
	int cgroup = limits_make(&settings, e);
	if (cgroup < 0 || network_start(cgroup, e) < 0)
		return -1;
	return run_guest(&settings, stream, cgroup, e);
}

int main(void)
{
	struct err e = {0};

	if (getpid() != 1 || access("/" BOOT_SETTINGS, F_OK) < 0) {
		log_say("airlock-init runs only inside a microVM");
		return 125;
	}
	if (run(&e) < 0)
		say(&e);
	/* Either VMM takes this as the end. */
	reboot(RB_AUTOBOOT);
	return 1;
}
