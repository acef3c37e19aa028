#include "server/launch.h"

#include <inttypes.h>

#include "base/mem.h"
#include "runtime/choice.h"
#include "server/values.h"
#include "server/volumes/mounts.h"

const char *launch_policy(const struct sandbox_row *row)
{
	if (row->effective_policy != NULL)
		return row->effective_policy;
	return row->policy != NULL ? row->policy : SPEC_POLICY_NOTHING;
}

/* Zero keeps the server's own setting. */
static int set_amount(struct spec *spec, const char *key, int64_t n,
		      const char *unit, struct err *e)
{
	AUTO(freep) char *text = xasprintf("%" PRId64 "%s", n, unit);

	return n > 0 ? spec_set(spec, key, text, e) : 0;
}

static void add_env(struct spec *spec, const char *stored)
{
	AUTO(json_freep) json_t *env = json_stored(stored);
	const char *key;
	json_t *value;

	json_object_foreach(env, key, value) {
		AUTO(freep)
		char *pair =
			xasprintf("%s=%.*s", key, SLICE_FMT(json_slice(value)));

		strings_add(&spec->env, &spec->arena, slice_str(pair));
	}
}

static void add_actions(struct spec *spec, const char *stored)
{
	AUTO(json_freep) json_t *names = json_stored(stored);

	for (size_t i = 0; i < json_array_size(names); i++)
		strings_add(&spec->actions, &spec->arena,
			    json_slice(json_array_get(names, i)));
}

int launch_describe(const struct server *s, const struct sandbox_row *row,
		    const struct launch_source *source, struct spec *spec,
		    struct err *e)
{
	const struct snapshot_row *from = source->snapshot;
	const char *runtime = from != NULL ? from->runtime : row->runtime;
	/* Its name may have come to mean another since the snapshot. */
	const char *template = from != NULL && from->template_digest != NULL
				       ? from->template_digest
				       : row->template_source;

	if (runtime_rank(runtime) < runtime_rank(s->settings->min_runtime))
		return err_set(
			e, ERR_DENIED,
			"this server now runs sandboxes only in microVMs");
	if (!folder_id_of(row->id, spec->id))
		return err_set(e, ERR_FAILED, "its id is malformed");
	if (spec_inherit(spec, s->settings, e) < 0 ||
	    spec_set(spec, "template", template, e) < 0 ||
	    spec_set(spec, "runtime", runtime, e) < 0 ||
	    set_amount(spec, "cpus", row->vcpu, "", e) < 0 ||
	    set_amount(spec, "memory", row->memory_mib, "M", e) < 0 ||
	    set_amount(spec, "disk", row->disk_mib, "M", e) < 0)
		return -1;
	spec->name = row->id;
	spec->tenant = row->tenant;
	spec->template_tenant = row->template_tenant;
	spec->policy = slice_str(launch_policy(row));
	spec->upstream_roots = s->upstream_roots;
	spec->incarnation = (uint32_t)row->incarnation;
	spec->term = source->term;
	if (from != NULL) {
		spec->restore = from->id;
		spec->restore_files_only = source->files_only;
		spec->clone = strcmp(from->sandbox_id, row->id) != 0;
	}
	add_env(spec, row->env);
	add_actions(spec, row->actions);
	volumes_add_to_spec(row, spec);
	return 0;
}

int launch_keeper(const struct server *s, const struct sandbox_row *row,
		  const struct launch_source *source,
		  struct resident_launch *out, struct err *e)
{
	AUTO(spec_fini) struct spec spec = {0};

	spec_init(&spec);
	if (launch_describe(s, row, source, &spec, e) < 0)
		return -1;
	return resident_start(s->settings->home.fd, &spec, out, e);
}
