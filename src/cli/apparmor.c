#include "cli/apparmor.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "cli/apparmor_profile.h"

#define PROFILE_MAX (64 * KIB)
#define DRAFT_FILE APPARMOR_FILE ".new"

/* A path is a pattern there, and some characters would widen or end it. */
static bool is_literal(const char *path)
{
	for (const char *c = path; *c != '\0'; c++)
		if ((uint8_t)*c < ' ' || strchr("\"\\*?[]{}^@,#", *c) != NULL)
			return false;
	return true;
}

/* The shipped profile, with our keeper's path between its only quotes. */
static int compose(struct buf *out, struct err *e)
{
	char found[PATH_MAX], keeper[PATH_MAX];
	struct slice rest = S(APPARMOR_PROFILE);

	if (spawn_find("airlock-keeper", found, e) < 0)
		return -1;
	if (realpath(found, keeper) == NULL)
		return err_sys(e, "%s", found);
	if (!is_literal(keeper))
		return err_set(
			e, ERR_INVALID,
			"an AppArmor profile cannot name %s; install airlock under a plainer path",
			keeper);
	buf_put(out, slice_cut(&rest, '"'));
	slice_cut(&rest, '"');
	buf_printf(out, "\"%s\"", keeper);
	buf_put(out, rest);
	return 0;
}

bool apparmor_installed(void)
{
	AUTO(buf_fini) struct buf wanted = buf_new(PROFILE_MAX);
	AUTO(buf_fini) struct buf present = buf_new(PROFILE_MAX);
	struct err ignored;

	return compose(&wanted, &ignored) == 0 &&
	       file_read(AT_FDCWD, APPARMOR_FILE, &present, &ignored) == 0 &&
	       slice_eq(buf_slice(&wanted), buf_slice(&present));
}

static int load(const char *file, struct err *e)
{
	const char *argv[] = {"apparmor_parser", "--replace", "--skip-cache",
			      file, NULL};
	pid_t pid = -1;
	int status = 0;

	errno = posix_spawnp(&pid, argv[0], NULL, NULL, (char **)argv, environ);
	if (errno != 0 || waitpid(pid, &status, 0) < 0)
		return err_sys(e, "run apparmor_parser");
	if (status != 0)
		return err_set(e, ERR_FAILED,
			       "apparmor_parser did not load the profile");
	return 0;
}

static int put_in_place(struct slice profile, struct err *e)
{
	if (file_write(AT_FDCWD, DRAFT_FILE, profile, 0644, e) < 0 ||
	    load(DRAFT_FILE, e) < 0)
		return -1;
	/* Ordinary users read it too, whatever root's umask. */
	if (chmod(DRAFT_FILE, 0644) < 0 ||
	    rename(DRAFT_FILE, APPARMOR_FILE) < 0)
		return err_sys(e, "write " APPARMOR_FILE);
	return 0;
}

int apparmor_install(struct err *e)
{
	AUTO(buf_fini) struct buf profile = buf_new(PROFILE_MAX);

	if (compose(&profile, e) < 0)
		return -1;
	if (geteuid() != 0)
		return err_set(
			e, ERR_DENIED,
			"only root can install the AppArmor profile: run `sudo airlock doctor --fix`");
	if (put_in_place(buf_slice(&profile), e) < 0) {
		unlink(DRAFT_FILE);
		return -1;
	}
	return 0;
}
