/* For tests that make files: each runs in a folder, and an environment, of its
 * own. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "support/scratch.h"
#include "unit/unit.h"

#define scratch_test(name)                                                     \
	cmocka_unit_test_setup_teardown(name, enter_scratch, leave_scratch)

static char *scratch;

static inline int enter_scratch(UNUSED void **state)
{
	AUTO(freep) char *made = scratch_new();

	scratch = realpath(made, NULL);
	umask(022);
	clearenv();
	return setenv("LANG", "C", 1) | chdir(made);
}

static inline int leave_scratch(UNUSED void **state)
{
	scratch_remove(&scratch);
	return chdir("/");
}

/* The absolute path of a name there, good until the next call. */
static inline const char *in_scratch(const char *name)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", scratch, name);
	return path;
}

static inline void put_file(int dir, const char *name, struct slice content)
{
	struct err e;

	if (file_write(dir, name, content, 0600, &e) < 0)
		fail_msg("%s", e.text);
}

static inline bool exists(int dir, const char *name)
{
	return faccessat(dir, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}
