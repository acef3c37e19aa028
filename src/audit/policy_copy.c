#include "audit/policy_copy.h"

#include <errno.h>
#include <stdio.h>

#include "base/fd.h"

#define DRAFT "policy.new"

int audit_policy_save(int dir, struct slice json, struct err *e)
{
	if (file_write(dir, DRAFT, json, 0600, e) < 0)
		return -1;
	if (renameat(dir, DRAFT, dir, AUDIT_FILE_POLICY) < 0)
		return err_sys(e, "replace " AUDIT_FILE_POLICY);
	return 0;
}

int audit_policy_load(int dir, struct buf *out, struct err *e)
{
	if (file_read(dir, AUDIT_FILE_POLICY, out, e) < 0 && e->sys != ENOENT)
		return -1;
	return 0;
}
