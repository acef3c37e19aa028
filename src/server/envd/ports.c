/*
 * Port URLs: any request for PORT-ID.DOMAIN goes to that port in the sandbox.
 * Whatever listens there is hostile, and learns none of our credentials.
 */
#include "image/template.h"
#include "server/admin/key.h"
#include "server/data/keeper.h"
#include "server/data/proxy.h"
#include "server/data/proxy_fields.h"
#include "server/e2b/access.h"
#include "server/envd/handlers.h"
#include "server/sandboxes.h"

/*
 * Each is a process in the guest, so these leave room for commands and files.
 * The second is for callers with the access token, such as those who run code.
 */
#define VISITS_OF_SANDBOX_MAX 128
#define VISITS_WITH_TOKEN_MAX 192
#define HEAD_WAIT_MS 3600000
#define INTERPRETER_WAIT_MS 120000
#define COMPLAINT_MAX 500

/* In the call's arena. */
struct visit {
	struct proxy proxy;
	LIST_ENTRY(visit) link;

	struct resident_call *starter; /* of the code interpreter */
	bool has_tried_it;
	struct buf complaint;
};

static LIST_HEAD(, visit) visits;

static struct visit *visit_of(struct proxy *p)
{
	return CONTAINER_OF(p, struct visit, proxy);
}

/* Fields */

static bool holds_api_key(struct slice value)
{
	for (; value.len >= KEY_SIZE - 1; value = slice_skip(value, 1))
		if (slice_starts(value, S(KEY_PREFIX)))
			return true;
	return false;
}

/* An application may have credentials of its own, under the same names. */
static bool is_ours(const struct call *c, const struct http_field *f)
{
	const char *traffic = c->e2b->traffic_token;

	if (slice_eq_nocase(f->name, S("x-api-key")) ||
	    slice_eq_nocase(f->name, S("authorization")))
		if (holds_api_key(f->value))
			return true;
	return slice_starts_nocase(f->name, S("e2b-")) ||
	       slice_holds(f->value, slice_str(c->e2b->token)) ||
	       (traffic != NULL && slice_holds(f->value, slice_str(traffic)));
}

static struct slice masked_host(struct call *c)
{
	struct slice rest = slice_str(c->e2b->mask_host), mark = S("${PORT}");
	struct buf host =
		buf_over(arena_alloc(&c->arena, rest.len + 1, 1), rest.len);

	while (rest.len > 0) {
		bool marked = slice_starts(rest, mark);

		if (marked)
			buf_decimal(&host, c->aim.port);
		else
			buf_put(&host, slice_head(rest, 1));
		rest = slice_skip(rest, marked ? mark.len : 1);
	}
	return buf_slice(&host);
}

static void compose_request(struct proxy *p, struct http_msg *request)
{
	struct call *c = p->call;

	request->target = c->head.target;
	request->authority = call_authority(c);
	for (size_t i = 0; i < c->head.nfields; i++) {
		const struct http_field *f = &c->head.fields[i];

		if (!proxy_is_of_hop(f->name) && !is_ours(c, f))
			http_add(request, f->name, f->value);
	}
	if (c->e2b->mask_host == NULL)
		return;
	http_remove(request, S("x-forwarded-host"));
	http_add(request, S("x-forwarded-host"), request->authority);
	request->authority = masked_host(c);
}

static void compose_answer(struct proxy *p, const struct http_msg *head)
{
	if (p->call->aim.by_host)
		proxy_site_fields(head, &p->call->reply);
	else
		proxy_response_fields(head, S(""), &p->call->reply);
}

/* The code interpreter, which starts on first use */

static void on_complaint(void *owner, enum guest_stream stream,
			 UNUSED uint64_t seq, struct slice data)
{
	struct buf *text = &((struct visit *)owner)->complaint;

	if (stream == STREAM_STDERR)
		buf_put(text, slice_head(data, COMPLAINT_MAX - buf_len(text)));
}

static void on_starter_exit(void *owner, const struct resident_exit *exit)
{
	struct visit *v = owner;
	struct call *c = v->proxy.call;

	if (exit->status == 0) {
		resident_call_free(TAKE(v->starter));
		proxy_connect(&v->proxy);
		return;
	}
	/* The one status with which every SDK shows the message. */
	if (exit->end == END_NOT_FOUND)
		call_refuse(
			c, API_NOT_FOUND,
			"this sandbox's template has no code interpreter; use code-interpreter-v1, which `airlock template build code-interpreter-v1` builds");
	else
		call_refuse(c, API_UPSTREAM,
			    "the code interpreter has not started%s: %.*s",
			    exit->timed_out ? " in time" : "",
			    SLICE_FMT(buf_slice(&v->complaint)));
	proxy_fail(&v->proxy);
}

static void on_starter_lost(void *owner, const struct err *e)
{
	struct visit *v = owner;

	REQUIRE(e != NULL); /* after an exit, the call has been freed */
	keeper_refuse(v->proxy.call, e);
	proxy_fail(&v->proxy);
}

static void start_interpreter(struct visit *v)
{
	static const struct resident_stream_ops ops = {
		.on_output = on_complaint,
		.on_exit = on_starter_exit,
		.on_done = on_starter_lost,
	};
	struct call *c = v->proxy.call;
	struct resident keeper = sandboxes_keeper(c->server, c->sandbox->id);
	struct slice id = arena_join(&c->arena, S(ENVD_ID_VARIABLE "="),
				     slice_str(e2b_id(c, c->sandbox->id)));
	struct resident_command command = {
		.argv = (char *[]){(char[]){TEMPLATE_INTERPRETER_START}, NULL},
		.env = (char *[]){arena_str(&c->arena, id), NULL},
		.cwd = "/",
		.timeout_ms = INTERPRETER_WAIT_MS,
	};

	v->complaint = buf_over(arena_alloc(&c->arena, COMPLAINT_MAX, 1),
				COMPLAINT_MAX);
	v->starter = resident_pipe(&keeper, &command, &ops, v);
}

static void on_closed(struct proxy *p)
{
	struct visit *v = visit_of(p);
	struct call *c = p->call;

	if (p->port == E2B_INTERPRETER_PORT &&
	    !TAKE_LEAVING(v->has_tried_it, true)) {
		start_interpreter(v);
		return;
	}
	/* The SDKs know it by these very words. */
	call_refuse(c, API_UPSTREAM,
		    "The sandbox is running but port is not open");
	json_object_update_new(c->answer, json_pack("{ss si}", "sandboxId",
						    e2b_id(c, c->sandbox->id),
						    "port", (int)p->port));
	proxy_fail(p);
}

static void on_release(struct proxy *p)
{
	struct visit *v = visit_of(p);

	resident_call_free(TAKE(v->starter));
	LIST_REMOVE(v, link);
}

/* Anyone may visit, and must not shut a tenant out of its own sandboxes. */
static int check_room(struct call *c)
{
	bool is_owner = e2b_has_token(c);
	size_t most = is_owner ? VISITS_WITH_TOKEN_MAX : VISITS_OF_SANDBOX_MAX;
	size_t tenant_most = c->server->tenant_calls_max / 2;
	size_t of_sandbox = 0, of_tenant = 0;
	const struct visit *v;

	LIST_FOREACH(v, &visits, link) {
		const struct sandbox_row *row = v->proxy.call->sandbox;

		of_sandbox += strcmp(row->id, c->sandbox->id) == 0;
		of_tenant += strcmp(row->tenant, c->sandbox->tenant) == 0;
	}
	if (of_sandbox >= most)
		return call_fail(
			c, API_RATE_LIMITED,
			"a sandbox's ports may have %zu requests at once",
			most);
	if (!is_owner && of_tenant >= tenant_most)
		return call_fail(
			c, API_RATE_LIMITED,
			"a tenant's ports may have %zu requests at once",
			tenant_most);
	return 0;
}

void envd_port_start(struct call *c)
{
	static const struct proxy_ops ops = {compose_request, compose_answer,
					     on_release, on_closed};
	struct visit *v = arena_alloc(&c->arena, 1, sizeof(*v));

	if (check_room(c) < 0)
		return;
	v->proxy = (struct proxy){c, &ops, c->aim.port, HEAD_WAIT_MS};
	LIST_INSERT_HEAD(&visits, v, link);
	proxy_carry(&v->proxy);
}
