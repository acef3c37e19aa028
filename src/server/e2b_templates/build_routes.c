/* Asking for a build, starting it, and following it. */
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "image/plan.h"
#include "server/admin/ceiling.h"
#include "server/e2b/view.h"
#include "server/e2b_templates/builds.h"
#include "server/e2b_templates/handlers.h"
#include "server/field.h"
#include "server/launch.h"
#include "server/log.h"
#include "server/placement.h"

#define OPEN_POLICY                                                            \
	"{\"version\":\"v1\",\"egress\":{\"default_action\":\"allow\"}}"
#define CPUS_MAX 64
#define MEMORY_MIB_MIN 128
#define MEMORY_MIB_MAX (1 << 20)
#define TEXT_MAX (64 * KIB)
#define PAGE_LINES 100

#define PLAN_OPTIONS                                                           \
	"fromImage fromTemplate fromImageRegistry force steps startCmd readyCmd"
/* The SDK itself has acted on the last three. */
#define STEP_OPTIONS                                                           \
	"type args filesHash force forceUpload resolveSymlinks gzip"

/* From work() to slow(). */
struct order {
	struct plan plan;
	struct sandbox_row row; /* what the steps' sandboxes may have */
};

static json_t *list_of(const struct strings *words)
{
	json_t *list = json_array();

	for (size_t i = 0; i < words->n; i++)
		json_array_append_new(list, json_text(words->items[i]));
	return list;
}

static int read_name(struct call *c, struct label *out, struct strings *tags,
		     struct strings *names)
{
	const char *given = NULL;

	if (field_string(c, FIELD("alias"), &given) < 0 ||
	    field_string(c, FIELD("name", .required = given == NULL), &given) <
		    0)
		return -1;
	if (label_parse_new(e2b_template_name(c, given), out, &c->error) < 0)
		return call_fail(c, API_INVALID, "%s", c->error.text);
	if (strchr(given, '/') != NULL)
		return call_fail(c, API_INVALID, "name cannot have a slash");
	if (templates_read_tags(c, out->name, false, tags, names) < 0)
		return -1;

	const char *tag = strchr(given, ':');
	if (tag != NULL || tags->n == 0) {
		strings_add(tags, &c->arena,
			    slice_str(tag != NULL ? tag + 1 : "default"));
		strings_add(names, &c->arena,
			    slice_str(e2b_template_name(c, given)));
	}
	return 0;
}

int build_request(struct call *c)
{
	struct strings tags = {0}, names = {0};
	int64_t cpus = 0, memory = 0;
	struct label label;
	char id[ID_SIZE];

	if (templates_may_change(c) < 0 ||
	    e2b_only(c, c->json, "", "name alias tags cpuCount memoryMB") < 0 ||
	    read_name(c, &label, &tags, &names) < 0 ||
	    field_int(c, FIELD("cpuCount", .min = 1, .max = CPUS_MAX), &cpus) <
		    0 ||
	    field_int(c,
		      FIELD("memoryMB", .min = MEMORY_MIB_MIN,
			    .max = MEMORY_MIB_MAX),
		      &memory) < 0)
		return -1;

	AUTO(json_freep)
	json_t *request =
		json_pack("{ss so sI sI}", "template", label.name, "names",
			  list_of(&names), "cpus", (json_int_t)cpus,
			  "memory_mib", (json_int_t)memory);
	id_new("", id);
	if (build_create(c, id, request) < 0)
		return -1;
	return call_answer(c, 202,
			   json_pack("{ss ss sb s[s] s[s] so}", "templateID",
				     label.name, "buildID", id, "public", false,
				     "names", label.name, "aliases", label.name,
				     "tags", list_of(&tags)));
}

/* Returns the folder of the path's build. */
static int find(struct call *c, json_t **request)
{
	AUTO(closep)
	int folder = build_open(c, call_parameter(c, "build"), request);

	if (folder >= 0 &&
	    !slice_eq(json_slice(json_object_get(*request, "template")),
		      slice_str(call_parameter(c, "template"))))
		return call_fail(c, API_NOT_FOUND,
				 "that build is another template's");
	return TAKE_FD(folder);
}

static int read_request(struct call *c, struct plan *p)
{
	AUTO(json_freep) json_t *request = NULL;
	AUTO(closep) int folder = find(c, &request);
	struct strings names = {0};

	if (folder < 0 ||
	    field_strings(c, FIELD("names", true, .in = request), &names) < 0)
		return -1;
	p->pin = call_parameter(c, "build");
	p->names = (struct plan_words){names.items, names.n};
	p->service.cpus =
		(uint32_t)json_integer_value(json_object_get(request, "cpus"));
	p->service.memory_mib = (uint32_t)json_integer_value(
		json_object_get(request, "memory_mib"));
	return 0;
}

static int read_step(struct call *c, json_t *in, struct plan_step *out)
{
	struct strings args = {0};
	bool force = false;
	int kind = 0;

	if (!json_is_object(in))
		return call_fail(c, API_INVALID,
				 "each of steps must be an object");
	if (e2b_only(c, in, "steps.", STEP_OPTIONS) < 0 ||
	    field_choice(c, FIELD("steps.type", true, .in = in),
			 plan_kind_names, &kind) < 0 ||
	    field_strings(c, FIELD("steps.args", .in = in), &args) < 0 ||
	    field_string(c, FIELD("steps.filesHash", .in = in), &out->upload) <
		    0 ||
	    field_bool(c, FIELD("steps.force", .in = in), &force) < 0)
		return -1;
	out->kind = (enum plan_kind)kind;
	out->args = (struct plan_words){args.items, args.n};
	out->force |= force;
	if (plan_check_step(out, &c->error) < 0)
		return call_fail(c, API_INVALID, "%s", c->error.text);
	return 0;
}

static int read_steps(struct call *c, struct plan *p)
{
	json_t *steps = NULL;

	if (field_bool(c, FIELD("force"), &p->steps[0].force) < 0 ||
	    field_array(c, FIELD("steps", .max = PLAN_STEPS_MAX), &steps) < 0)
		return -1;
	for (; p->nsteps < json_array_size(steps); p->nsteps++)
		if (read_step(c, json_array_get(steps, p->nsteps),
			      &p->steps[p->nsteps]) < 0)
			return -1;
	return 0;
}

/* The password is never stored, and goes where `template pull` sends it. */
static int read_login(struct call *c, struct plan *p)
{
	static const char *const kinds[] = {"registry", "gcp", NULL};
	const char *password = "";
	json_t *login = NULL;
	int kind = 0;

	if (field_object(c, FIELD("fromImageRegistry"), &login) < 0)
		return -1;
	if (login == NULL)
		return 0;
	if (field_choice(c, FIELD("fromImageRegistry.type", true), kinds,
			 &kind) < 0)
		return -1;
	p->login_user = "_json_key";
	if ((kind == 0 &&
	     field_string(c, FIELD("fromImageRegistry.username", true, 1, 256),
			  &p->login_user) < 0) ||
	    field_string(c,
			 FIELD(kind == 0
				       ? "fromImageRegistry.password"
				       : "fromImageRegistry.serviceAccountJson",
			       true, 1, 16 * KIB),
			 &password) < 0)
		return -1;
	p->login_password = slice_str(password);
	return 0;
}

/* E2B's own images stand for our built-in templates. */
static const char *translate_image(const char *image)
{
	struct slice name = template_name_short(slice_str(image));

	if (slice_eq(name, S("e2bdev/base")))
		return TEMPLATE_BASE;
	return slice_eq(name, S("e2bdev/code-interpreter"))
		       ? TEMPLATE_INTERPRETER
		       : image;
}

/* Sets row.template, unless the plan starts from an image that we lack. */
static int read_origin(struct call *c, struct order *o)
{
	const char *image = NULL, *template = NULL;
	struct err absent;

	if (field_string(c, FIELD("fromImage", .max = 512), &image) < 0 ||
	    field_string(c, FIELD("fromTemplate", .max = 512), &template) < 0)
		return -1;
	o->plan.is_image = image != NULL && image[0] != '\0';
	if (o->plan.is_image == (template != NULL && template[0] != '\0'))
		return call_fail(c, API_INVALID,
				 "give either fromImage or fromTemplate");
	o->plan.from = o->plan.is_image ? translate_image(image)
					: e2b_template_name(c, template);
	if (o->plan.from != image ||
	    placement_finds(c->server->settings, c->principal.tenant, image,
			    &absent))
		o->row.template = o->plan.from;
	return 0;
}

/* It reaches what a sandbox of this key may: builds expect the internet. */
int build_admit(struct call *c)
{
	struct order *o = c->state = arena_alloc(&c->arena, 1, sizeof(*o));
	struct sandbox_row *row = &o->row;
	struct plan *p = &o->plan;

	if (templates_may_change(c) < 0 ||
	    e2b_only(c, c->json, "", PLAN_OPTIONS) < 0 ||
	    read_request(c, p) < 0 || read_origin(c, o) < 0 ||
	    read_login(c, p) < 0 || read_steps(c, p) < 0 ||
	    field_string(c, FIELD("startCmd", .max = TEXT_MAX),
			 &p->service.start) < 0 ||
	    field_string(c, FIELD("readyCmd", .max = TEXT_MAX),
			 &p->service.ready) < 0)
		return -1;
	row->tenant = c->principal.tenant;
	row->vcpu = p->service.cpus;
	row->memory_mib = p->service.memory_mib;
	row->policy = principal_default(&c->principal, TERM_POLICY);
	if (row->policy == NULL)
		row->policy = principal_ceiling(&c->principal, TERM_POLICY);
	if (row->policy == NULL)
		row->policy = OPEN_POLICY;

	bool is_ours = row->template != NULL;
	if (principal_admit(c, row) < 0 ||
	    (is_ours && placement_choose(c, row) < 0))
		return -1;
	if (is_ours && row->template_digest == NULL)
		return call_fail(c, API_INVALID,
				 "nothing can be built on the template host");
	if (is_ours)
		p->from = row->template_digest;
	else if (c->server->settings->min_runtime != NULL)
		row->runtime = c->server->strongest;
	return 0;
}

static int set_amount(struct spec *spec, const char *key, int64_t n,
		      const char *unit, struct err *e)
{
	AUTO(freep) char *text = xasprintf("%" PRId64 "%s", n, unit);

	return n > 0 ? spec_set(spec, key, text, e) : 0;
}

/* These two return memory files. */

static int seal_spec(const struct server *s, const struct sandbox_row *row,
		     struct err *e)
{
	AUTO(spec_fini) struct spec spec = {0};

	spec_init(&spec);
	spec.tenant = row->tenant;
	spec.policy = slice_str(launch_policy(row));
	spec.upstream_roots = s->upstream_roots;
	spec.resident = true;
	if (spec_inherit(&spec, s->settings, e) < 0 ||
	    (row->runtime != NULL &&
	     spec_set(&spec, "runtime", row->runtime, e) < 0) ||
	    set_amount(&spec, "cpus", row->vcpu, "", e) < 0 ||
	    set_amount(&spec, "memory", row->memory_mib, "M", e) < 0 ||
	    set_amount(&spec, "disk", row->disk_mib, "M", e) < 0)
		return -1;
	return spec_seal(&spec, e);
}

static int write_plan(const struct plan *p, struct err *e)
{
	AUTO(buf_fini) struct buf bytes = buf_new_wiped(PLAN_MAX);
	AUTO(closep) int fd = memfd_create("plan", MFD_CLOEXEC);

	plan_encode(p, &bytes);
	if (bytes.bad)
		return err_set(e, ERR_LIMIT, "the plan is too long");
	if (fd < 0 || fd_write_all(fd, buf_slice(&bytes), e) < 0 ||
	    lseek(fd, 0, SEEK_SET) < 0)
		return err_sys(e, "write out the plan");
	return TAKE_FD(fd);
}

static int launch(const struct server *s, const struct order *o, int folder,
		  int log, struct err *e)
{
	AUTO(closep) int plan = write_plan(&o->plan, e);
	AUTO(closep) int spec = plan < 0 ? -1 : seal_spec(s, &o->row, e);
	AUTO(closep)
	int uploads = spec < 0 ? -1
			       : builds_open_uploads(&s->settings->home,
						     o->row.tenant, e);
	const int fds[] = {plan,
			   SPAWN_NULL,
			   SPAWN_NULL,
			   [PLAN_SPEC_FD] = spec,
			   [PLAN_FOLDER_FD] = folder,
			   [PLAN_LOG_FD] = log,
			   [PLAN_UPLOADS_FD] = uploads};
	struct child builder;

	if (uploads < 0 ||
	    spawn((const char *[]){"airlock-builder", PLAN_ARGUMENT, NULL}, fds,
		  ARRAY_LEN(fds), &builder, e) < 0)
		return -1;
	return child_reap(&builder) == 0
		       ? 0
		       : err_set(e, ERR_FAILED, "the builder did not start");
}

int build_start(struct call *c)
{
	const struct home *home = &c->server->settings->home;
	const struct order *o = c->state;
	const char *digest = o->row.template_digest;
	AUTO(json_freep) json_t *request = NULL;
	AUTO(closep) int folder = find(c, &request);
	AUTO(closep) int log = folder < 0 ? -1 : build_claim(c, folder);
	struct err ignored;

	if (log < 0)
		return -1;
	/* The pin lets the builder have a template that the operator lends. */
	if (digest != NULL && template_pin(home, o->row.tenant, digest,
					   o->plan.pin, &c->error) < 0)
		return call_failed(c);
	if (launch(c->server, o, folder, log, &c->error) == 0)
		return call_answer(c, 202, NULL);
	if (template_unpin(home, o->row.tenant, o->plan.pin, &ignored) < 0)
		server_log_error("template_unpin_failed", &ignored);
	return call_failed(c);
}

static int read_count(struct call *c, const char *name, uint64_t most,
		      uint64_t *out)
{
	const char *text = call_query(c, name);

	if (text != NULL && !slice_to_u64(slice_str(text), most, out))
		return call_fail(c, API_INVALID,
				 "%s must be a number up to %" PRIu64, name,
				 most);
	return 0;
}

static void add_lines(json_t *answer, struct slice log, uint64_t offset,
		      uint64_t limit)
{
	json_t *entries = json_object_get(answer, "logEntries");

	while (slice_has(log, '\n') && json_array_size(entries) < limit) {
		struct slice text = slice_cut(&log, '\n');
		uint64_t ms = 0;

		if (!slice_to_u64(slice_cut(&text, ' '), INT64_MAX, &ms))
			continue;
		if (offset > 0) {
			offset--;
			continue;
		}
		json_array_append_new(json_object_get(answer, "logs"),
				      json_bytes(text));
		json_array_append_new(entries,
				      json_pack("{so ss so}", "timestamp",
						json_time((int64_t)ms), "level",
						"info", "message",
						json_bytes(text)));
	}
}

int build_status(struct call *c)
{
	static const char *const states[] = {"waiting", "building", "ready",
					     "error"};
	AUTO(buf_fini) struct buf log = buf_new(PLAN_LOG_MAX);
	AUTO(json_freep) json_t *request = NULL;
	AUTO(closep) int folder = find(c, &request);
	uint64_t offset = 0, limit = PAGE_LINES;

	if (folder < 0 || read_count(c, "logsOffset", INT32_MAX, &offset) < 0 ||
	    read_count(c, "limit", PAGE_LINES, &limit) < 0)
		return -1;

	/* In this order, so that a build that has ended has all of its log. */
	struct build_report report = build_report(c, folder);
	if (build_read_log(folder, &log, &c->error) < 0)
		return call_failed(c);

	json_t *answer =
		json_pack("{sO ss ss s[] s[]}", "templateID",
			  json_object_get(request, "template"), "buildID",
			  call_parameter(c, "build"), "status",
			  states[report.state], "logs", "logEntries");
	add_lines(answer, buf_slice(&log), offset, limit);
	if (report.state == BUILD_FAILED)
		json_object_set_new(answer, "reason",
				    json_pack("{so so s[]}", "message",
					      json_text(report.reason), "step",
					      json_text(report.step),
					      "logEntries"));
	return call_answer(c, 200, answer);
}
