#include "base/landlock.h"

#include <linux/landlock.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"

#define FIRST_BITS(n) ((UINT64_C(1) << (n)) - 1)

/* struct landlock_ruleset_attr, of which older headers have only the start. */
struct rights {
	uint64_t files, network, scopes;
};

/* By version of the interface. Each kind of right is numbered from bit 0. */
static const struct rights known[] = {
	[1] = {FIRST_BITS(13)},
	[2] = {FIRST_BITS(14)},
	[3] = {FIRST_BITS(15)},
	[4] = {FIRST_BITS(15), FIRST_BITS(2)},
	[5] = {FIRST_BITS(16), FIRST_BITS(2)},
	[6] = {FIRST_BITS(16), FIRST_BITS(2), FIRST_BITS(2)},
};

int landlock_deny_all(struct err *e)
{
	long version = syscall(SYS_landlock_create_ruleset, NULL, 0L,
			       LANDLOCK_CREATE_RULESET_VERSION);

	if (version < 1)
		return 0;
	const struct rights *all =
		&known[MIN((size_t)version, ARRAY_LEN(known) - 1)];
	/* A set with no rules grants none of the rights that it handles. */
	AUTO(closep)
	int set =
		(int)syscall(SYS_landlock_create_ruleset, all, sizeof(*all), 0);

	if (set < 0 || syscall(SYS_landlock_restrict_self, set, 0) < 0)
		return err_sys(e, "apply Landlock");
	return 0;
}
