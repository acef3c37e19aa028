/* The helper that these tests start is this program, given a role. */
#include "base/spawn.h"

#include <errno.h>
#include <signal.h>

#include "unit/in_scratch.h"

#define FDS_SEEN 256

/* Names on standard output whatever it has inherited. */
static int confess(void)
{
	char folder[PATH_MAX] = "";
	sigset_t blocked;

	for (int fd = 0; fd < FDS_SEEN; fd++)
		if (fcntl(fd, F_GETFD) >= 0)
			printf("fd%d ", fd);
	for (char **var = environ; *var != NULL; var++)
		if (strstr(*var, "SAN_OPTIONS=") == NULL)
			printf("%s ", *var);
	sigprocmask(SIG_SETMASK, NULL, &blocked);
	if (sigismember(&blocked, SIGUSR1))
		printf("mask ");
	if (signal(SIGPIPE, SIG_DFL) != SIG_DFL)
		printf("handler ");
	if (getsid(0) != getpid())
		printf("session ");
	printf("%s", getcwd(folder, sizeof(folder)));
	return 7;
}

static int play(const char *role)
{
	if (strcmp(role, "confess") == 0)
		return confess();
	if (strcmp(role, "number") == 0) {
		for (int fd = 0; fd < SPAWN_FDS_MAX; fd++)
			dprintf(fd, "%d", fd);
		return 0;
	}
	return pause();
}

static struct child start(const char *role, const int fds[], size_t nfds)
{
	const char *argv[] = {program_invocation_short_name, role, NULL};
	struct child c = {.pidfd = -1};
	struct err e;

	if (spawn(argv, fds, nfds, &c, &e) < 0)
		fail_msg("%s", e.text);
	return c;
}

static void assert_file(const char *name, const char *content)
{
	AUTO(buf_fini) struct buf text = buf_new(4 * KIB);
	struct err e;

	assert_return_code(file_read(AT_FDCWD, name, &text, &e), 0);
	assert_slice(buf_slice(&text), content);
}

TEST(nothing_is_inherited_by_accident)
{
	AUTO(closep) int out = creat("out", 0600);
	AUTO(closep) int stray = fcntl(out, F_DUPFD, FDS_SEEN - 1);
	sigset_t blocked;

	assert_return_code(stray, errno);
	setenv("TOKEN", "canary", 1);
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGUSR1);
	sigprocmask(SIG_BLOCK, &blocked, NULL);

	struct child c = start("confess", (int[]){SPAWN_NULL, out, 2}, 3);
	assert_int_equal(child_reap(&c), 7);
	assert_file("out", "fd0 fd1 fd2 /");
}

TEST(descriptors_may_take_each_others_places)
{
	char names[SPAWN_FDS_MAX][4];
	int fds[SPAWN_FDS_MAX];

	for (int i = SPAWN_FDS_MAX - 1; i >= 0; i--) {
		snprintf(names[i], sizeof(names[i]), "%d", i);
		fds[i] = creat(names[i], 0600);
	}
	struct child c = start("number", fds, SPAWN_FDS_MAX);
	assert_int_equal(child_reap(&c), 0);
	for (int i = 0; i < SPAWN_FDS_MAX; i++) {
		assert_file(names[i], names[i]);
		close(fds[i]);
	}
}

TEST(a_killed_child_is_reaped_once)
{
	struct child c = start("wait", (int[]){SPAWN_NULL, SPAWN_NULL, 2}, 3);

	child_kill(&c);
	assert_int_equal(child_reap(&c), 128 + SIGKILL);
	child_kill(&c);
	assert_int_equal(child_reap(&c), -1);
}

TEST(neither_path_nor_the_working_folder_is_searched)
{
	char path[PATH_MAX];
	struct err e;

	put_file(AT_FDCWD, "airlock-planted", S("#!/bin/sh\n"));
	assert_return_code(chmod("airlock-planted", 0700), errno);
	setenv("PATH", scratch, 1);
	assert_int_equal(spawn_find("airlock-planted", path, &e), -1);
	assert_int_equal(e.code, ERR_NOT_FOUND);
	assert_contains(e.text, "airlock-planted");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		scratch_test(nothing_is_inherited_by_accident),
		scratch_test(descriptors_may_take_each_others_places),
		scratch_test(a_killed_child_is_reaped_once),
		scratch_test(neither_path_nor_the_working_folder_is_searched),
	};

	if (argc == 2)
		return play(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
