#include "server/admin/quota.h"

#include <inttypes.h>

#define OBJECTS_USUAL 1000

/* For a sandbox that names none, where the server has no default either. */
#define USUAL_VCPU 1
#define USUAL_MEMORY_MIB 512
#define USUAL_DISK_MIB 1024

const char *const quota_names[QUOTAS] = {
	[QUOTA_SANDBOXES] = "sandboxes",   [QUOTA_VCPU] = "vcpu",
	[QUOTA_MEMORY_MIB] = "memory_mib", [QUOTA_DISK_MIB] = "disk_mib",
	[QUOTA_SECRETS] = "secrets",	   [QUOTA_PROFILES] = "profiles",
	[QUOTA_SNAPSHOTS] = "snapshots",   [QUOTA_VOLUMES] = "volumes",
};

int quota_of_objects(struct call *c, enum quota which, int64_t *out)
{
	struct tenant_row t;

	if (tenant_row_get(c->db, c->principal.tenant, &t, &c->error) < 0)
		return call_failed(c);
	*out = t.quotas[which] != QUOTA_UNSET ? t.quotas[which] : OBJECTS_USUAL;
	return 0;
}

void quota_refuse(struct call *c, enum quota which, int64_t most)
{
	call_refuse(
		c, API_QUOTA,
		"this would exceed the tenant's quota on %s, which is %" PRId64
		"; delete what is not needed, or have the operator raise it with `airlock tenant set`",
		quota_names[which], most);
	call_detail(c, "quota", quota_names[which]);
}

/* The server's default in whole units, or else the usual. */
static int64_t default_size(uint64_t setting, uint64_t unit, int64_t usual)
{
	return setting > 0 ? (int64_t)howmany(setting, unit) : usual;
}

/* A sandbox with no limit could take more than any quota. */
static void give_size(const struct tenant_row *t, const struct settings *s,
		      struct sandbox_row *row)
{
	if (t->quotas[QUOTA_VCPU] != QUOTA_UNSET && row->vcpu == 0)
		row->vcpu = default_size(s->cpus_milli, 1000, USUAL_VCPU);
	if (t->quotas[QUOTA_MEMORY_MIB] != QUOTA_UNSET && row->memory_mib == 0)
		row->memory_mib =
			default_size(s->memory_bytes, MIB, USUAL_MEMORY_MIB);
	if (t->quotas[QUOTA_DISK_MIB] != QUOTA_UNSET && row->disk_mib == 0)
		row->disk_mib =
			default_size(s->disk_bytes, MIB, USUAL_DISK_MIB);
}

static int check_fit(struct call *c, const struct tenant_row *t,
		     const struct sandbox_row *row)
{
	struct sandbox_usage used;

	if (sandbox_usage(c->db, t->name, &used, &c->error) < 0)
		return call_failed(c);

	const int64_t wanted[] = {
		[QUOTA_SANDBOXES] = used.count + 1,
		[QUOTA_VCPU] = used.vcpu + row->vcpu,
		[QUOTA_MEMORY_MIB] = used.memory_mib + row->memory_mib,
		[QUOTA_DISK_MIB] = used.disk_mib + row->disk_mib,
	};

	for (enum quota q = 0; q < ARRAY_LEN(wanted); q++) {
		if (t->quotas[q] != QUOTA_UNSET && wanted[q] > t->quotas[q]) {
			quota_refuse(c, q, t->quotas[q]);
			return -1;
		}
	}
	return 0;
}

int quota_admit(struct call *c, struct sandbox_row *row)
{
	struct tenant_row t;

	if (tenant_row_get(c->db, c->principal.tenant, &t, &c->error) < 0)
		return call_failed(c);
	give_size(&t, c->server->settings, row);
	return check_fit(c, &t, row);
}

int quota_admit_sized(struct call *c, const struct sandbox_row *row)
{
	struct tenant_row t;

	if (tenant_row_get(c->db, c->principal.tenant, &t, &c->error) < 0)
		return call_failed(c);
	return check_fit(c, &t, row);
}
