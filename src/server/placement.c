#include "server/placement.h"

#include "image/template.h"
#include "runtime/choice.h"
#include "sandbox/vault.h"
#include "server/log.h"

#define RUNTIME_NAMES "auto, firecracker, qemu or namespace"

struct slice template_name_short(struct slice name)
{
	return slice_ends(name, S(":latest"))
		       ? slice_head(name, name.len - strlen(":latest"))
		       : name;
}

/* Each is NAME=TARGET. Returns NULL if none has that name. */
static const char *follow(const struct strings *aliases, const char *name)
{
	for (size_t i = 0; i < aliases->n; i++) {
		struct slice target = slice_str(aliases->items[i]);

		if (slice_eq(template_name_short(slice_cut(&target, '=')),
			     template_name_short(slice_str(name))))
			return (const char *)target.ptr;
	}
	return NULL;
}

static bool is_runtime(const char *name)
{
	return strcmp(name, "auto") == 0 || runtime_rank(name) > 0;
}

static int check_aliases(const struct strings *aliases, bool of_runtimes,
			 struct err *e)
{
	for (size_t i = 0; i < aliases->n; i++) {
		struct slice target = slice_str(aliases->items[i]);

		if (slice_cut(&target, '=').len == 0 || target.len == 0)
			return err_set(e, ERR_INVALID,
				       "\"%s\" is not NAME=TARGET",
				       aliases->items[i]);
		if (of_runtimes && !is_runtime((const char *)target.ptr))
			return err_set(e, ERR_INVALID,
				       "\"%s\" must lead to " RUNTIME_NAMES,
				       aliases->items[i]);
	}
	return 0;
}

int placement_prepare(struct server *s, struct err *e)
{
	const struct settings *set = s->settings;
	const struct runtime_machine machine = {&set->home, set->firecracker,
						set->emulate,
						set->boot_timeout_ms};
	struct err why;

	if (check_aliases(&set->template_alias, false, e) < 0)
		return err_wrap(e, "--template-alias");
	if (check_aliases(&set->runtime_alias, true, e) < 0)
		return err_wrap(e, "--runtime-alias");
	if (set->runtime != NULL && !is_runtime(set->runtime))
		return err_set(e, ERR_INVALID,
			       "--runtime: give " RUNTIME_NAMES);
	if (set->min_runtime == NULL)
		return 0;
	if (runtime_rank(set->min_runtime) == 0)
		return err_set(
			e, ERR_INVALID,
			"--min-runtime: give firecracker, qemu or namespace");

	const struct runtime_ops *strongest = runtime_strongest(&machine, &why);
	if (strongest == NULL)
		return err_set(e, why.code, "%s", why.text);
	s->strongest = strongest->name;
	if (runtime_rank(s->strongest) < runtime_rank(set->min_runtime))
		return err_set(e, ERR_UNAVAILABLE,
			       "--min-runtime %s: no microVM can run here: %s",
			       set->min_runtime, why.text);
	return 0;
}

bool placement_finds(const struct settings *set, const char *tenant,
		     const char *name, struct err *e)
{
	AUTO(template_freep) struct template *t = NULL;
	const char *target = follow(&set->template_alias, name);

	return template_open(&set->home,
			     target != NULL ? VAULT_TENANT_DEFAULT : tenant,
			     target != NULL ? target : name, &t, e) == 0;
}

static void warn_if_missing(const struct settings *set, const char *name)
{
	struct err e;

	if (!placement_finds(set, VAULT_TENANT_DEFAULT, name, &e))
		server_log("warning", "template_missing",
			   json_pack("{so}", "error", json_text(e.text)));
}

void placement_warn(const struct settings *set)
{
	if (set->template != NULL)
		warn_if_missing(set, set->template);
	for (size_t i = 0; i < set->template_alias.n; i++)
		warn_if_missing(set,
				strchr(set->template_alias.items[i], '=') + 1);
}

static void name_template(const struct settings *set, struct sandbox_row *row)
{
	const char *usual =
		set->template != NULL ? set->template : TEMPLATE_HOST;

	if (row->template == NULL)
		row->template = usual;
	const char *target = follow(&set->template_alias, row->template);
	/*
	 * What the operator names is the operator's, and lent to every tenant.
	 */
	if (target != NULL ||
	    slice_eq(template_name_short(slice_str(row->template)),
		     template_name_short(slice_str(usual))))
		row->template_tenant = VAULT_TENANT_DEFAULT;
	else if (row->template_tenant == NULL)
		row->template_tenant = row->tenant;
	row->template_source = target != NULL ? target : row->template;
	if (slice_eq(template_name_short(slice_str(row->template_source)),
		     S(TEMPLATE_HOST)))
		row->template_source = TEMPLATE_HOST;
}

static int find_template(const struct settings *set, struct sandbox_row *row,
			 struct arena *a, struct err *e)
{
	AUTO(template_freep) struct template *t = NULL;

	name_template(set, row);
	if (template_open(&set->home, row->template_tenant,
			  row->template_source, &t, e) < 0)
		return -1;
	if (t != NULL)
		row->template_digest = arena_str(a, slice_str(t->digest));
	return 0;
}

static int choose_template(struct call *c, struct sandbox_row *row)
{
	if (find_template(c->server->settings, row, &c->arena, &c->error) == 0)
		return 0;
	if (c->error.code != ERR_INVALID && c->error.code != ERR_NOT_FOUND)
		return -1;
	return call_fail_field(
		c, c->error.code == ERR_INVALID ? API_INVALID : API_NOT_FOUND,
		"template", "%s", c->error.text);
}

/* The one asked for, or the default, after aliases. It may be no runtime. */
static const char *name_runtime(const struct settings *set,
				const struct sandbox_row *row)
{
	const char *name = row->runtime != NULL	  ? row->runtime
			   : set->runtime != NULL ? set->runtime
						  : "auto";
	const char *target = follow(&set->runtime_alias, name);

	if (target == NULL && strcmp(name, "fc") == 0) {
		name = "firecracker";
		target = follow(&set->runtime_alias, name);
	}
	return target != NULL ? target : name;
}

void placement_name(const struct settings *set, struct sandbox_row *row)
{
	name_template(set, row);
	row->runtime = name_runtime(set, row);
}

static const char *find_runtime(const struct server *s,
				const struct sandbox_row *row)
{
	const struct settings *set = s->settings;
	const char *name = name_runtime(set, row);

	if (strcmp(name, "auto") != 0)
		return name;
	if (row->template_digest == NULL)
		return "namespace";
	/* Under a minimum, the keeper is left no choice to fall back on. */
	return set->min_runtime != NULL ? s->strongest : name;
}

static int choose_runtime(struct call *c, struct sandbox_row *row)
{
	const struct settings *set = c->server->settings;
	const char *name = find_runtime(c->server, row);
	bool on_host = row->template_digest == NULL;

	if (!is_runtime(name))
		return call_fail_field(
			c, API_INVALID, "runtime",
			"runtime must be " RUNTIME_NAMES
			"; the operator can add other names with --runtime-alias");
	if (on_host && strcmp(name, "namespace") != 0)
		return call_fail_field(
			c, API_INVALID, "runtime",
			"the host template runs only on the namespace runtime, not %s; name another template, or have the operator set --runtime-alias",
			name);
	if (set->min_runtime != NULL &&
	    runtime_rank(name) < runtime_rank(set->min_runtime))
		return call_fail_field(
			c, API_FORBIDDEN, on_host ? "template" : "runtime",
			"this server runs sandboxes only in microVMs%s",
			on_host ? ", which the host template cannot be" : "");
	row->runtime = name;
	return 0;
}

int placement_choose(struct call *c, struct sandbox_row *row)
{
	return choose_template(c, row) < 0 ? -1 : choose_runtime(c, row);
}

int placement_usual(const struct server *s, struct sandbox_row *row,
		    struct arena *a, struct err *e)
{
	if (find_template(s->settings, row, a, e) < 0)
		return -1;
	row->runtime = find_runtime(s, row);
	return 0;
}

int placement_follow(struct call *c, struct sandbox_row *row,
		     const char *runtime, const struct snapshot_row *from)
{
	const char *least = c->server->settings->min_runtime;

	row->runtime = runtime;
	if (runtime != NULL && choose_runtime(c, row) < 0)
		return -1;
	if (runtime != NULL && strcmp(runtime, "auto") != 0 &&
	    strcmp(row->runtime, "auto") != 0 &&
	    strcmp(row->runtime, from->runtime) != 0)
		return call_fail_field(
			c, API_PRECONDITION, "runtime",
			"the snapshot was taken on %s, and runs only there",
			from->runtime);
	if (runtime_rank(from->runtime) < runtime_rank(least))
		return call_fail_field(
			c, API_FORBIDDEN, "template",
			"this server runs sandboxes only in microVMs, and the snapshot was not taken of one");
	row->runtime = from->runtime;
	row->template_tenant = from->template_tenant;
	return 0;
}
