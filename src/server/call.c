/* Reading a call's target, and composing its answer. For any thread. */
#include "server/call.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "server/log.h"

#define MESSAGE_MAX 1024

static const struct {
	const char *code, *rpc_code;
	uint16_t status;
	bool retryable;
} errors[] = {
	[API_INVALID] = {"invalid_request", "invalid_argument", 400},
	[API_TOO_LARGE] = {"invalid_request", "invalid_argument", 413},
	[API_MEDIA_TYPE] = {"invalid_request", "invalid_argument", 415},
	[API_SHAPE] = {"invalid_request", "invalid_argument", 422},
	[API_HEAD_TOO_LARGE] = {"invalid_request", "invalid_argument", 431},
	[API_METHOD] = {"invalid_request", "unimplemented", 405},
	[API_TOO_SLOW] = {"invalid_request", "deadline_exceeded", 408, true},
	[API_UNAUTHORIZED] = {"unauthorized", "unauthenticated", 401},
	[API_FORBIDDEN] = {"forbidden", "permission_denied", 403},
	[API_NOT_FOUND] = {"not_found", "not_found", 404},
	[API_CONFLICT] = {"conflict", "already_exists", 409},
	[API_BUSY] = {"conflict", "aborted", 409, true},
	[API_IDEMPOTENCY_CONFLICT] = {"idempotency_conflict", "aborted", 409},
	[API_PRECONDITION] = {"failed_precondition", "failed_precondition",
			      412},
	[API_OPERATION_FAILED] = {"operation_failed", "failed_precondition",
				  412},
	[API_RATE_LIMITED] = {"rate_limited", "resource_exhausted", 429, true},
	[API_QUOTA] = {"quota_exceeded", "resource_exhausted", 429},
	[API_INTERNAL] = {"internal", "internal", 500},
	[API_UPSTREAM] = {"upstream_error", "unavailable", 502, true},
	[API_CAPACITY] = {"capacity_unavailable", "unavailable", 503, true},
	[API_UNAVAILABLE] = {"service_unavailable", "unavailable", 503, true},
	[API_NOT_READY] = {"not_ready", "unavailable", 503, true},
	[API_STREAM_UNAVAILABLE] = {"stream_unavailable", "unavailable", 503,
				    true},
	[API_UNSUPPORTED] = {"internal", "unimplemented", 501},
	[API_NO_SPACE] = {"internal", "resource_exhausted", 507},
};

void call_fini(struct call *c)
{
	json_decref(c->json);
	json_decref(c->replay);
	json_decref(c->answer);
	json_decref(c->remembered);
	http_msg_fini(&c->head);
	http_msg_fini(&c->reply);
	buf_fini(&c->body);
	arena_fini(&c->arena);
}

/* The dispatcher has refused a target that would decode to a NUL. */
static const char *decode(struct call *c, struct slice text, bool plus_is_space)
{
	char *copy = arena_str(&c->arena, text);
	char *plain = arena_alloc(&c->arena, 1, text.len + 1);
	struct buf out = buf_over(plain, text.len);

	for (char *p = copy; plus_is_space && (p = strchr(p, '+')) != NULL;)
		*p = ' ';
	text_unpercent(&out, slice_str(copy));
	return plain;
}

const char *call_parameter(struct call *c, const char *name)
{
	const struct route_match *m = &c->match;
	size_t i = 0;

	while (i < m->count && !slice_eq(m->names[i], slice_str(name)))
		i++;
	REQUIRE(i < m->count);
	if (i == m->count - 1 &&
	    slice_ends(slice_str(c->route->path), S("...}")))
		return arena_str(&c->arena, m->values[i]);
	return decode(c, m->values[i], false);
}

int call_id(struct call *c, const char *name, const char *prefix,
	    const char **out)
{
	*out = call_parameter(c, name);
	if (!id_is(prefix, slice_str(*out)))
		return call_fail_field(c, API_INVALID, name,
				       "%s must be \"%s\" and a UUID", name,
				       prefix);
	return 0;
}

const char *call_query(struct call *c, const char *name)
{
	for (struct slice rest = c->query; rest.len > 0;) {
		struct slice value = slice_cut(&rest, '&');

		if (slice_eq(slice_cut(&value, '='), slice_str(name)))
			return decode(c, value, true);
	}
	return NULL;
}

bool call_wants_events(const struct call *c)
{
	return slice_holds(http_value(&c->head, S("accept")),
			   S("text/event-stream"));
}

struct slice call_authority(const struct call *c)
{
	return c->head.authority.len > 0 ? c->head.authority
					 : http_value(&c->head, S("host"));
}

int call_answer(struct call *c, uint16_t status, json_t *value)
{
	json_decref(c->answer);
	c->answer = value;
	c->answer_bytes = S("");
	c->answer_type = value != NULL ? "application/json" : NULL;
	c->reply.status = status;
	return 0;
}

int call_answer_bytes(struct call *c, uint16_t status, const char *type,
		      struct slice bytes)
{
	call_answer(c, status, NULL);
	c->answer_type = type;
	c->answer_bytes = bytes;
	return 0;
}

void call_write_out(struct call *c)
{
	if (c->answer != NULL)
		call_answer_bytes(c, c->reply.status, c->answer_type,
				  slice_str(json_keep(&c->arena, c->answer)));
}

static bool is_e2b(const struct call *c)
{
	if (c->route != NULL)
		return route_is_e2b(c->route);
	return c->aim.id.len > 0 ||
	       http_next(&c->head, S("x-api-key"), NULL) != NULL;
}

static void refuse_as_e2b(struct call *c, enum api_error kind,
			  const char *message)
{
	/* A 502 is the word of the proxy before envd, which has no RPC. */
	bool rpc = c->route != NULL && c->route->rpc && kind != API_UPSTREAM;
	uint16_t status = kind == API_SHAPE ? 400 : errors[kind].status;

	call_answer(c, status,
		    json_pack("{so so}", "code",
			      rpc ? json_string(errors[kind].rpc_code)
				  : json_integer(status),
			      "message", json_text(message)));
	if (kind == API_UPSTREAM && c->aim.id.len > 0)
		json_object_set_new(c->answer, "sandboxId",
				    json_bytes(c->aim.id));
	http_remove(&c->reply, S("should-retry"));
	if (!errors[kind].retryable || kind == API_UPSTREAM)
		http_add(&c->reply, S("should-retry"), S("false"));
}

void call_refuse(struct call *c, enum api_error kind, const char *fmt, ...)
{
	char message[MESSAGE_MAX];
	va_list args;

	va_start(args, fmt);
	vsnprintf(message, sizeof(message), fmt, args);
	va_end(args);
	if (is_e2b(c)) {
		refuse_as_e2b(c, kind, message);
		return;
	}

	json_t *error = json_pack(
		"{ss so ss sb s[]}", "code", errors[kind].code, "message",
		json_text(message), "request_id", c->request_id, "retryable",
		errors[kind].retryable, "details");
	if (c->route != NULL && c->route->access == ACCESS_ATTACH)
		error = json_pack("{so}", "error", error);
	call_answer(c, errors[kind].status, error);
}

void call_detail(struct call *c, const char *key, const char *value)
{
	json_t *wrapped = json_object_get(c->answer, "error");

	/* The SDKs know a sandbox that does not run by these very words. */
	if (c->route != NULL && route_enters_sandbox(c->route) &&
	    slice_eq(slice_str(value), S("sandbox_not_running")))
		call_refuse(c, API_UPSTREAM, "The sandbox was not found");
	if (is_e2b(c))
		return;
	json_array_append_new(
		json_object_get(wrapped != NULL ? wrapped : c->answer,
				"details"),
		json_pack("{ss so}", "key", key, "value", json_text(value)));
}

void call_break(struct call *c)
{
	server_log("error", "request_failed",
		   json_pack("{ss so}", "request_id", c->request_id, "error",
			     json_text(c->error.text)));
	call_refuse(
		c,
		c->error.code == ERR_UNAVAILABLE ? API_UNAVAILABLE
						 : API_INTERNAL,
		"the server failed; its log has the cause, under this request_id");
}
