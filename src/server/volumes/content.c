#include "server/volumes/content.h"

#include <sys/stat.h>

#include "base/mem.h"
#include "runtime/path.h"
#include "runtime/volume.h"
#include "server/e2b/view.h"
#include "server/sandboxes.h"
#include "server/volumes/entry.h"
#include "server/volumes/errand.h"
#include "server/volumes/mounts.h"
#include "server/volumes/token.h"
#include "wire/volume.h"

#define ID_MAX (UINT32_MAX - 1)
#define DEPTH_MAX 256

struct content;

struct verb {
	const char *name;
	uint16_t status;
	bool changes;
	int (*read_options)(struct content *t); /* optional */
	/* NULL if it is to say nothing. Fails if the record makes no sense. */
	int (*on_record)(struct content *t, struct record *r);
};

/* In the call's arena. */
struct content {
	struct call *call;
	const struct verb *verb;
	struct volume_row *volume;
	const char *way; /* NULL if c->sandbox has the content */
	const char *args[VOLUME_ARGS];

	struct service *service;      /* either this, */
	struct volume_errand *errand; /* or this */
	bool begun;		      /* the answer's head has been sent */
	uint64_t left;		      /* of a file */
	struct sandbox_waiter still_running;
};

/* On these routes alone, an error's code is a string. */
static void respell_error(struct call *c)
{
	if (c->reply.status >= 400)
		json_object_set_new(c->answer, "code",
				    json_sprintf("%u", c->reply.status));
}

/* Reading the request */

static int set_number(struct content *t, enum volume_argument which,
		      const char *name, int64_t n, int64_t max)
{
	if (n < 0 || n > max)
		return call_fail(t->call, API_INVALID,
				 "%s must be a number from 0 to %lld", name,
				 (long long)max);
	if (which == VOLUME_ARG_MODE && n & (S_ISUID | S_ISGID))
		return call_fail(
			t->call, API_INVALID,
			"nothing in a volume may be set-uid or set-gid");
	t->args[which] = service_number(t->call, (uint64_t)n);
	return 0;
}

static const struct {
	const char *name;
	enum volume_argument argument;
	int64_t max;
} properties[] = {
	{"uid", VOLUME_ARG_UID, ID_MAX},
	{"gid", VOLUME_ARG_GID, ID_MAX},
	{"mode", VOLUME_ARG_MODE, ALLPERMS},
};

static int read_query_number(struct content *t, enum volume_argument which,
			     const char *name, int64_t max)
{
	const char *text = call_query(t->call, name);
	uint64_t n = 0;

	if (text == NULL)
		return 0;
	return set_number(
		t, which, name,
		slice_to_u64(slice_str(text), INT64_MAX, &n) ? (int64_t)n : -1,
		max);
}

static int read_depth(struct content *t)
{
	return read_query_number(t, VOLUME_ARG_NUMBER, "depth", DEPTH_MAX);
}

static int read_making(struct content *t)
{
	struct slice force = slice_str(call_query(t->call, "force"));

	if (slice_eq_nocase(force, S("true")))
		t->args[VOLUME_ARG_NUMBER] = "1";
	else if (force.len > 0 && !slice_eq_nocase(force, S("false")))
		return call_fail(t->call, API_INVALID,
				 "force must be true or false");
	for (size_t i = 0; i < ARRAY_LEN(properties); i++)
		if (read_query_number(t, properties[i].argument,
				      properties[i].name,
				      properties[i].max) < 0)
			return -1;
	return 0;
}

/* Parsed here, so that nothing of a stranger's is. */
static int read_changes(struct content *t)
{
	struct call *c = t->call;
	struct slice text = buf_slice(&c->body);

	c->json = json_loadb((const char *)text.ptr, text.len,
			     JSON_REJECT_DUPLICATES, NULL);
	if (!json_is_object(c->json))
		return call_fail(c, API_INVALID,
				 "the body must be a JSON object");
	for (size_t i = 0; i < ARRAY_LEN(properties); i++) {
		const json_t *n = json_object_get(c->json, properties[i].name);

		if (n != NULL && !json_is_null(n) &&
		    set_number(t, properties[i].argument, properties[i].name,
			       json_is_integer(n) ? json_integer_value(n) : -1,
			       properties[i].max) < 0)
			return -1;
	}
	return e2b_only(c, c->json, "", "uid gid mode");
}

static int read_path(struct content *t)
{
	struct call *c = t->call;
	const char *given = call_query(c, "path");
	char *path = arena_alloc(&c->arena, 1, PATH_MAX);

	if (given == NULL || given[0] == '\0')
		return call_fail(c, API_INVALID, "the query must have a path");

	AUTO(freep) char *absolute = xasprintf("/%s", given);
	if (!path_normalise(absolute, path))
		return call_fail(c, API_INVALID,
				 "the path is too long, or has \"..\" in it");
	t->args[VOLUME_ARG_PATH] = path;
	return 0;
}

/* One that is ending has the lock until it has given the content back. */
static int find_content(struct content *t)
{
	struct call *c = t->call;
	struct sandbox_row *vm = NULL;

	t->way = t->verb->changes ? VOLUME_WAY_WRITE : VOLUME_WAY_READ;
	t->args[VOLUME_ARG_ROOT] = "/";
	if (volume_holder(c->db, t->volume, "", &c->arena, &vm, &c->error) < 0)
		return -1;
	if (vm == NULL || !volumes_are_copied_by(vm) ||
	    vm->aim > SANDBOX_PAUSED)
		return 0;
	if (vm->aim != SANDBOX_PAUSED) {
		c->sandbox = vm;
		t->way = NULL;
		t->args[VOLUME_ARG_ROOT] =
			volumes_path_in(vm, t->volume->id, &c->arena);
		return 0;
	}
	if (t->verb->changes || vm->state != SANDBOX_PAUSED)
		return call_fail(
			c, API_CONFLICT,
			"the volume is in sandbox %s, which is frozen; wake or suspend it",
			e2b_id(c, vm->id));
	t->way = VOLUME_WAY_PEEK;
	return 0;
}

static int prepare(struct call *c, const struct verb *verb)
{
	struct content *t = c->state = arena_alloc(&c->arena, 1, sizeof(*t));

	*t = (struct content){c, verb};
	for (size_t i = 0; i < VOLUME_ARGS; i++)
		t->args[i] = "";
	t->args[VOLUME_ARG_VERB] = verb->name;
	if (volume_token_check(c, call_parameter(c, "volume"), &t->volume) ==
		    0 &&
	    read_path(t) == 0 &&
	    (verb->read_options == NULL || verb->read_options(t) == 0) &&
	    find_content(t) == 0)
		return 0;
	respell_error(c);
	return -1;
}

/* Answering */

static void pause_source(const struct content *t, bool paused)
{
	if (t->service != NULL)
		service_pause(t->service, paused);
	else
		volume_errand_pause(t->errand, paused);
}

static void pass_on(const struct content *t, struct slice bytes)
{
	if (!call_write(t->call, bytes))
		pause_source(t, true);
}

static int take_entry(struct content *t, struct record *r)
{
	json_t *entry = t->call->answer == NULL ? volume_entry_read(r) : NULL;

	return entry != NULL ? call_answer(t->call, t->verb->status, entry)
			     : -1;
}

static int take_listed(struct content *t, struct record *r)
{
	AUTO(json_freep) json_t *entry = volume_entry_read(r);
	AUTO(buf_fini) struct buf text = buf_new(MIB);

	if (entry == NULL)
		return -1;
	buf_u8(&text, t->begun ? ',' : '[');
	json_put(&text, entry);
	if (text.bad)
		return -1;
	if (!TAKE_LEAVING(t->begun, true))
		call_begin(t->call, 200, "application/json");
	pass_on(t, buf_slice(&text));
	return 0;
}

static int take_file(struct content *t, struct record *r)
{
	struct call *c = t->call;

	if (t->begun) {
		struct slice data = rd_rest(&r->body);

		if (r->type != RECORD_DATA || data.len > t->left)
			return -1;
		t->left -= data.len;
		pass_on(t, data);
		return 0;
	}
	t->left = rd_be64(&r->body);
	if (r->type != RECORD_SIZE || !rd_done(&r->body) || t->left > INT64_MAX)
		return -1;
	t->begun = c->reply.has_length = true;
	c->reply.length = t->left;
	call_begin(c, 200, "application/octet-stream");
	return 0;
}

static int on_record(void *owner, struct record *r)
{
	struct content *t = owner;

	return t->verb->on_record != NULL ? t->verb->on_record(t, r) : -1;
}

static void on_gone(void *owner)
{
	struct content *t = owner;

	sandbox_waiter_cancel(&t->still_running);
	service_free(TAKE(t->service));
	volume_errand_free(TAKE(t->errand));
}

/* Returns whether the answer is whole. */
static bool complete(const struct content *t)
{
	struct call *c = t->call;

	if (t->verb->on_record == take_entry)
		return c->answer != NULL;
	if (t->verb->on_record == take_file)
		return t->begun && t->left == 0;
	if (t->begun)
		call_write(c, S("]"));
	else
		call_answer(c, t->verb->status,
			    t->verb->on_record != NULL ? json_array() : NULL);
	return true;
}

static void refuse(struct call *c, const struct service_failure *f)
{
	if (f == NULL)
		call_refuse(c, API_UPSTREAM,
			    "the volume's answer is cut short");
	else if (f->of_keeper)
		call_refuse(
			c, API_UNAVAILABLE,
			"the sandbox that has the volume did not answer: %s",
			f->cause.text);
	else
		call_refuse(
			c, f->kind == API_PRECONDITION ? API_NO_SPACE : f->kind,
			"%s", f->cause.text);
	respell_error(c);
}

static void on_still_running(struct sandbox_waiter *w, const struct err *e)
{
	struct content *t = CONTAINER_OF(w, struct content, still_running);

	if (e != NULL) {
		call_refuse(
			t->call, API_UNAVAILABLE,
			"the sandbox that has the volume stopped running, and may not have kept this change; try again");
		respell_error(t->call);
	}
	on_gone(t);
	call_finish(t->call);
}

static void on_service_end(void *owner, const struct service_failure *f)
{
	struct content *t = owner;
	bool whole = f == NULL && complete(t);

	/* One that is on its way to sleep may have given the volume back. */
	if (whole && t->verb->changes && t->service != NULL) {
		sandboxes_await(t->call->server, t->call->sandbox->id,
				&t->still_running, on_still_running);
		return;
	}
	if (!whole && !t->begun)
		refuse(t->call, f);
	on_gone(t);
	if (whole || !t->begun)
		call_finish(t->call);
	else
		call_abort(t->call);
}

/* Taking an upload */

static bool send_record(const struct content *t, enum record_type type,
			struct slice body)
{
	return t->service != NULL ? service_send(t->service, type, body)
				  : volume_errand_send(t->errand, type, body);
}

static void on_body(void *owner, struct slice data)
{
	const struct content *t = owner;

	for (; data.len > 0; data = slice_skip(data, RECORD_BODY_MAX))
		if (!send_record(t, RECORD_DATA,
				 slice_head(data, RECORD_BODY_MAX)))
			call_pause(t->call, true);
}

static void on_body_end(void *owner)
{
	send_record(owner, RECORD_DONE, S(""));
}

static void on_service_drain(void *owner)
{
	call_pause(((const struct content *)owner)->call, false);
}

static void on_caller_drain(void *owner)
{
	pause_source(owner, false);
}

static void begin(struct call *c)
{
	static const struct service_ops ops = {on_record, on_service_end,
					       on_service_drain};
	static const struct call_events events = {on_gone, on_caller_drain,
						  on_body, on_body_end};
	struct content *t = c->state;
	const char *const head[] = {VOLUME_PROGRAM,
				    c->server->settings->home.path,
				    t->volume->tenant,
				    t->volume->id,
				    t->way,
				    SERVICE_VOLUME};
	const char *argv[ARRAY_LEN(head) + VOLUME_ARGS + 1] = {0};

	memcpy(argv, head, sizeof(head));
	memcpy(argv + ARRAY_LEN(head), t->args, sizeof(t->args));
	if (c->sandbox != NULL) {
		t->service = service_start(c->server, c->sandbox->id, "root",
					   argv + ARRAY_LEN(head) - 1, &ops, t);
	} else if (!volume_errands_have_room(t->volume->tenant)) {
		call_refuse(
			c, API_RATE_LIMITED,
			"too many calls on volumes were broken off, and have yet to end");
		respell_error(c);
		return;
	} else if (volume_errand_start(c->server->loop, t->volume->tenant, argv,
				       &ops, t, &t->errand, &c->error) < 0) {
		call_break(c);
		respell_error(c);
		return;
	}
	call_hold(c, &events, t);
}

void content_start(struct call *c)
{
	if (c->sandbox != NULL)
		sandboxes_when_running(c, begin);
	else
		begin(c);
}

int content_stat(struct call *c)
{
	static const struct verb verb = {"stat", 200, false, NULL, take_entry};

	return prepare(c, &verb);
}

int content_change(struct call *c)
{
	static const struct verb verb = {"change", 200, true, read_changes,
					 take_entry};

	return prepare(c, &verb);
}

int content_remove(struct call *c)
{
	static const struct verb verb = {"remove", 204, true, NULL, NULL};

	return prepare(c, &verb);
}

int content_list(struct call *c)
{
	static const struct verb verb = {"list", 200, false, read_depth,
					 take_listed};

	return prepare(c, &verb);
}

int content_mkdir(struct call *c)
{
	static const struct verb verb = {"mkdir", 201, true, read_making,
					 take_entry};

	return prepare(c, &verb);
}

int content_read(struct call *c)
{
	static const struct verb verb = {"read", 200, false, NULL, take_file};

	return prepare(c, &verb);
}

int content_write(struct call *c)
{
	static const struct verb verb = {"write", 201, true, read_making,
					 take_entry};

	return prepare(c, &verb);
}
