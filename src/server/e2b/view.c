#include "server/e2b/view.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include "base/host.h"
#include "runtime/runtime.h"
#include "server/e2b_templates/routes.h"
#include "server/field.h"
#include "server/placement.h"
#include "server/volumes/mounts.h"

#define CLIENT_ID "airlock" /* E2B's name for a machine; the SDKs want one */
#define PAGE_USUAL 100
#define PAGE_MAX 1000
#define METADATA_ENTRIES_MAX 64
/* Older Python SDKs pair with interpreters that ignore E2B_SANDBOX_URL. */
#define PYTHON_MINOR_NEW 46

struct slice e2b_domain(struct arena *a, struct slice authority, bool as_user)
{
	size_t end = slice_starts(authority, S("["))
			     ? slice_find(authority, ']') + 1
			     : slice_find(authority, ':');
	struct slice name = slice_head(authority, end);
	struct addr ignored;
	bool is_addr = slice_starts(name, S("[")) || addr_parse(name, &ignored);

	if (is_addr && as_user)
		return arena_join(a, S(E2B_LOCAL_DOMAIN "@"), authority);
	if (is_addr || name.len == 0 || slice_eq_nocase(name, S("localhost")))
		return arena_join(a, S(E2B_LOCAL_DOMAIN),
				  slice_skip(authority, end));
	return authority;
}

static bool is_old_python(const struct call *c)
{
	struct slice version = http_value(&c->head, S("package_version"));
	uint64_t minor = 0;

	return slice_eq(http_value(&c->head, S("lang")), S("python")) &&
	       slice_eq(slice_cut(&version, '.'), S("2")) &&
	       slice_to_u64(slice_cut(&version, '.'), PYTHON_MINOR_NEW - 1,
			    &minor);
}

static json_t *describe_domain(struct call *c)
{
	return json_bytes(
		e2b_domain(&c->arena, call_authority(c), is_old_python(c)));
}

const char *const e2b_state_names[] = {"running", "paused", NULL};

enum e2b_state e2b_state(const struct sandbox_row *row)
{
	if (row->state > SANDBOX_SUSPENDED || row->aim > SANDBOX_SUSPENDED)
		return E2B_GONE;
	return row->aim > SANDBOX_RUNNING ? E2B_PAUSED : E2B_RUNNING;
}

static struct e2b_size machine_size(const struct settings *s)
{
	struct statvfs disk = {0};

	fstatvfs(s->home.fd, &disk);
	return (struct e2b_size){
		sysconf(_SC_NPROCESSORS_ONLN),
		sysconf(_SC_PHYS_PAGES) * getpagesize() / (int64_t)MIB,
		(int64_t)(disk.f_blocks * disk.f_frsize / MIB)};
}

static int64_t first_set(int64_t own, uint64_t usual, int64_t otherwise)
{
	return own > 0 ? own : usual > 0 ? (int64_t)usual : otherwise;
}

struct e2b_size e2b_size(const struct call *c, const struct sandbox_row *row)
{
	const struct settings *s = c->server->settings;
	struct e2b_size of_vm = {s->emulate ? 1 : VM_CPUS_DEFAULT,
				 VM_MEMORY_DEFAULT / MIB,
				 VM_DISK_DEFAULT / MIB};
	struct e2b_size whole = row->saves_memory ? of_vm : machine_size(s);

	return (struct e2b_size){
		first_set(row->vcpu, (s->cpus_milli + 999) / 1000, whole.cpus),
		first_set(row->memory_mib, s->memory_bytes / MIB,
			  whole.memory_mib),
		first_set(row->disk_mib, s->disk_bytes / MIB, whole.disk_mib),
	};
}

static json_t *describe_names(struct call *c, const struct e2b_row *e2b)
{
	return json_pack("{ss ss ss ss ss}", "templateID", e2b->template_id,
			 "alias", e2b->template_id, "sandboxID",
			 e2b_id(c, e2b->sandbox_id), "clientID", CLIENT_ID,
			 "envdVersion", E2B_ENVD_VERSION);
}

json_t *e2b_describe_access(struct call *c, const struct e2b_row *e2b)
{
	json_t *out = describe_names(c, e2b);

	json_object_update_new(out, json_pack("{ss ss* so}", "envdAccessToken",
					      e2b->token, "trafficAccessToken",
					      e2b->traffic_token, "domain",
					      describe_domain(c)));
	return out;
}

json_t *e2b_describe(struct call *c, const struct sandbox_row *row,
		     const struct e2b_row *e2b)
{
	struct e2b_size size = e2b_size(c, row);
	enum e2b_state state = e2b_state(row);
	json_t *out = describe_names(c, e2b);
	bool will_end = state == E2B_RUNNING && row->deadline_at > 0;

	json_object_update_new(
		out, json_pack("{sn sn so so sI sI sI ss so}",
			       "pausedRetentionSeconds", "expiresAt",
			       "startedAt", json_time(row->created_at), "endAt",
			       json_time(will_end ? row->deadline_at
						  : row->updated_at),
			       "cpuCount", (json_int_t)size.cpus, "memoryMB",
			       (json_int_t)size.memory_mib, "diskSizeMB",
			       (json_int_t)size.disk_mib, "state",
			       e2b_state_names[state], "metadata",
			       json_stored(row->metadata != NULL ? row->metadata
								 : "{}")));
	json_object_set_new(out, "volumeMounts", volumes_describe_mounts(row));
	return out;
}

const char *e2b_source_name(struct call *c, const char *id)
{
	return arena_str(&c->arena, template_name_short(slice_str(
					    e2b_template_name(c, id))));
}

int e2b_set_deadline(struct call *c, const char *sandbox_id, int64_t after_ms)
{
	struct sandbox_row *row = NULL;

	if (sandbox_row_get(c->db, sandbox_id, &c->arena, &row, &c->error) < 0)
		return -1;
	if (row == NULL)
		return 0;
	row->deadline_at = now_ms() + after_ms;
	return sandbox_row_update(c->db, row, &c->error);
}

static bool asks_nothing(const json_t *value)
{
	return json_is_null(value) ||
	       (json_is_array(value) && json_array_size(value) == 0) ||
	       (json_is_object(value) && json_object_size(value) == 0);
}

static bool is_among(const char *name, const char *names)
{
	for (struct slice rest = slice_str(names); rest.len > 0;)
		if (slice_eq(slice_cut(&rest, ' '), slice_str(name)))
			return true;
	return false;
}

int e2b_only(struct call *c, json_t *object, const char *place,
	     const char *names)
{
	const char *key;
	json_t *value;

	json_object_foreach(object, key, value)
		if (!asks_nothing(value) && !is_among(key, names))
			return call_fail(
				c, API_INVALID,
				"airlock does not support %s%.100s; leave it out",
				place, key);
	return 0;
}

int e2b_read_metadata(struct call *c, json_t *in, json_t **out)
{
	const char *key;
	json_t *value;

	if (field_object(c,
			 FIELD("metadata", false, 0, METADATA_ENTRIES_MAX, in),
			 out) < 0)
		return -1;
	json_object_foreach(*out, key, value)
		if (!json_is_string(value))
			return call_fail(c, API_SHAPE,
					 "metadata must hold only strings");
	return 0;
}

int e2b_read_timeout(struct call *c, int64_t *ms)
{
	int64_t seconds = *ms / 1000;

	if (field_int(c, FIELD("timeout", *ms < 0, 0, DURATION_MAX_MS / 1000),
		      &seconds) < 0)
		return -1;
	*ms = seconds * 1000;
	return 0;
}

int e2b_read_number(struct call *c, const char *name, int64_t *out)
{
	const char *text = call_query(c, name);
	uint64_t n = 0;

	if (text == NULL)
		return 0;
	if (!slice_to_u64(slice_str(text), INT64_MAX, &n))
		return call_fail(c, API_INVALID, "%s must be a whole number",
				 name);
	*out = (int64_t)n;
	return 0;
}

int e2b_page_begin(struct call *c, struct e2b_page *out)
{
	const char *after = call_query(c, "nextToken");
	int64_t limit = 0;

	if (e2b_read_number(c, "limit", &limit) < 0)
		return -1;
	*out = (struct e2b_page){
		limit == 0 ? PAGE_USUAL : (size_t)MIN(limit, PAGE_MAX),
		after != NULL && after[0] != '\0' ? after : NULL};
	return call_answer(c, 200, json_array());
}

bool e2b_page_add(struct call *c, struct e2b_page *p, const char *place,
		  json_t *item)
{
	if (json_array_size(c->answer) < p->limit) {
		json_array_append_new(c->answer, item);
		p->last = arena_str(&c->arena, slice_str(place));
		return true;
	}
	json_decref(item);
	http_add(&c->reply, S("x-next-token"), slice_str(p->last));
	return false;
}
