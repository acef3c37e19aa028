#include "guest/services/behalf.h"

#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "wire/service.h"

int service_become(const char *name, const struct account *a, struct err *e)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	if (!slice_starts(slice_str(name), S(SERVICE_ENVD)) || getuid() != 0)
		return account_become(a, e);
	if (syscall(SYS_capget, &header, sets) < 0)
		return err_sys(e, "read our capabilities");
	/* These report no failure, and drop the capabilities over files. */
	setfsgid(a->gid);
	setfsuid(a->uid);
	if ((gid_t)setfsgid((gid_t)-1) != a->gid ||
	    (uid_t)setfsuid((uid_t)-1) != a->uid)
		return err_set(e, ERR_DENIED, "cannot become %s", a->name);
	if (syscall(SYS_capset, &header, sets) < 0)
		return err_sys(e, "keep our capabilities");
	return 0;
}
