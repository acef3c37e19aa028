#include "runtime/restriction.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "runtime/path.h"

#define PROFILE_REMEDY                                                         \
	"`sudo airlock doctor --fix` installs the AppArmor profile that "      \
	"airlock ships, as /etc/apparmor.d/airlock"

bool restriction_by_apparmor(void)
{
	return knob_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
		       "1");
}

static const char *likely_cause(void)
{
	if (knob_is("/proc/sys/user/max_user_namespaces", "0"))
		return "User namespaces are turned off: raise the sysctl "
		       "user.max_user_namespaces. If AppArmor restricts them "
		       "too, " PROFILE_REMEDY ".";
	if (knob_is("/proc/sys/kernel/unprivileged_userns_clone", "0"))
		return "Only root may make user namespaces: set the sysctl "
		       "kernel.unprivileged_userns_clone to 1.";
	if (restriction_by_apparmor())
		return "AppArmor restricts user namespaces here. " PROFILE_REMEDY
		       ".";
	return "A sandbox needs user namespaces. In a container, they need its "
	       "seccomp profile to allow them and /proc to be unmasked: see "
	       "`airlock doctor --container`. Where "
	       "AppArmor restricts them, " PROFILE_REMEDY ".";
}

void restriction_explain(struct err *e)
{
	size_t len = strlen(e->text);

	snprintf(e->text + len, sizeof(e->text) - len, "\n%s", likely_cause());
}
