/* airlock tenant set and list */
#include "base/log.h"
#include "base/units.h"
#include "server/admin/operator.h"
#include "server/admin/quota.h"
#include "server/commands.h"
#include "wire/vault.h"

#define QUOTA_MAX INT32_MAX

static const struct cli_option set_options[QUOTAS + 1] = {
	[QUOTA_SANDBOXES] = {"sandboxes", "N", "Sandboxes at once"},
	[QUOTA_VCPU] = {"vcpu", "N", "Their processors, in all"},
	[QUOTA_MEMORY_MIB] = {"memory", "SIZE", "Their memory, such as 16G"},
	[QUOTA_DISK_MIB] = {"disk", "SIZE", "Their disks"},
	[QUOTA_SECRETS] =
		{"secrets", "N",
		 "Secrets, when made through the API (default: 1000)"},
	[QUOTA_PROFILES] = {"profiles", "N", "Egress profiles (default: 1000)"},
	[QUOTA_SNAPSHOTS] = {"snapshots", "N",
			     "Checkpoints that were asked for (default: 1000)"},
	[QUOTA_VOLUMES] = {"volumes", "N", "Volumes (default: 1000)"},
};

static int parse_quota(enum quota which, struct slice text, int64_t *out,
		       struct err *e)
{
	uint64_t n = 0;

	if (slice_eq(text, S("none"))) {
		*out = QUOTA_UNSET;
		return 0;
	}
	if (which == QUOTA_MEMORY_MIB || which == QUOTA_DISK_MIB) {
		if (units_size(text, &n, e) < 0)
			return -1;
		if (n > 0 && n < MIB)
			return err_set(e, ERR_INVALID,
				       "is under 1M; give a unit, as in 512M");
		n /= MIB;
	} else if (!slice_to_u64(text, QUOTA_MAX, &n)) {
		return err_set(e, ERR_INVALID,
			       "expected a whole number, or none");
	}
	*out = (int64_t)n;
	return 0;
}

/* Its name may have been mistyped. */
static int warn_if_keyless(struct db *db, struct errand *r, struct err *e)
{
	struct key_row *key = NULL;

	if (key_row_list(db, &r->arena, &key, e) < 0)
		return -1;
	while (key != NULL && strcmp(key->tenant, r->state) != 0)
		key = key->next;
	if (key == NULL)
		log_say("tenant %s has no key yet; `airlock tenant list` shows the others",
			(const char *)r->state);
	return 0;
}

static int change_quotas(struct db *db, void *arg, struct err *e)
{
	struct errand *r = arg;
	struct tenant_row t;

	if (tenant_row_get(db, r->state, &t, e) < 0)
		return -1;
	for (enum quota q = 0; q < QUOTAS; q++) {
		const char *text = cli_value(r->args, set_options[q].name);

		if (text != NULL &&
		    parse_quota(q, slice_str(text), &t.quotas[q], e) < 0)
			return err_wrap(e, "--%s", set_options[q].name);
	}
	return tenant_row_put(db, &t, e) < 0 ? -1 : warn_if_keyless(db, r, e);
}

static int tenant_set(const struct cli_args *args, struct err *e)
{
	AUTO(errand_fini) struct errand r = {0};
	char name[VAULT_NAME_LEN + 1];

	errand_init(&r, args);
	r.state = name;
	if (vault_name_parse(slice_str(args->operands.items[0]), "tenant", name,
			     e) < 0)
		return cli_misuse(args, e->text);
	return errand_run(&r, true, change_quotas, e);
}

static json_t *describe(const struct tenant_row *t, int64_t in_use)
{
	json_t *row = json_pack("{ss sI}", "name", t->name, "running",
				(json_int_t)in_use);

	for (enum quota q = 0; q < QUOTAS; q++)
		json_object_set_new(row, quota_names[q],
				    t->quotas[q] != QUOTA_UNSET
					    ? json_integer(t->quotas[q])
					    : json_null());
	return row;
}

static int list_tenants(struct db *db, void *arg, struct err *e)
{
	const char *columns[2 + QUOTAS + 1] = {"name", "running"};
	AUTO(json_freep) json_t *rows = json_array();
	struct errand *r = arg;
	struct tenant_row *t = NULL;

	memcpy(&columns[2], quota_names, sizeof(quota_names));
	if (tenant_row_list(db, &r->arena, &t, e) < 0)
		return -1;
	for (; t != NULL; t = t->next) {
		struct sandbox_usage used;

		if (sandbox_usage(db, t->name, &used, e) < 0)
			return -1;
		json_array_append_new(rows, describe(t, used.count));
	}
	errand_list(r, rows, columns);
	return 0;
}

static int tenant_list(const struct cli_args *args, struct err *e)
{
	AUTO(errand_fini) struct errand r = {0};

	errand_init(&r, args);
	return errand_run(&r, false, list_tenants, e);
}

const struct cli_command tenant_set_command = {
	.name = "tenant set",
	.operands = "NAME",
	.summary = "Set a tenant's quotas",
	.details =
		"Quotas that are not given stay, and `none` takes one away. Lowering one ends\n"
		"nothing that exists.\n\n"
		"  airlock tenant set acme --sandboxes 50 --memory 32G",
	.options = set_options,
	.min_operands = 1,
	.max_operands = 1,
	.run = tenant_set,
};

static const struct cli_option list_options[] = {
	{"json", NULL, "One object a line"},
	{0},
};

const struct cli_command tenant_list_command = {
	.name = "tenant list",
	.summary = "Show each tenant's quotas, and how many sandboxes it runs",
	.options = list_options,
	.run = tenant_list,
};
