#include "server/envd/rpc.h"

#include "base/json_weight.h"
#include "base/text.h"
#include "server/field.h"
#include "server/gate.h"
#include "server/sandboxes.h"
#include "server/share.h"
#include "store/e2b.h"

#define FLAG_END 2
#define MESSAGE_WEIGHT_MAX (16 * MIB)
#define SENT_MAX MIB /* more than any message of ours */
#define KEEPALIVE_USUAL_S 90
#define KEEPALIVE_LEAST_MS 250

int rpc_read_user(struct call *c, const char **out)
{
	struct slice value = http_value(&c->head, S("authorization"));
	char room[2 * LOGIN_NAME_MAX];
	struct buf plain = buf_over(room, sizeof(room));

	*out = c->e2b->user;
	if (!slice_eq_nocase(slice_cut(&value, ' '), S("Basic")))
		return 0;

	bool decoded = text_unbase64(&plain, value) && !plain.bad;
	struct slice pair = buf_slice(&plain), name = slice_cut(&pair, ':');
	if (!decoded || name.len >= LOGIN_NAME_MAX || slice_has(name, '\0'))
		return call_fail(
			c, API_UNAUTHORIZED,
			"Authorization must be Basic, with a user's name");
	if (name.len > 0)
		*out = arena_str(&c->arena, name);
	return 0;
}

int rpc_take_message(struct call *c, struct slice *in)
{
	struct reader r = rd_new(*in);
	uint8_t flags = rd_u8(&r);
	size_t len = rd_be32(&r);
	json_error_t error;

	if (len > route_body_max(c->route)) {
		gate_refuse_size(c);
		return -1;
	}

	struct slice text = rd_take(&r, len);
	if (r.bad)
		return 0;
	*in = r.rest;
	if (flags != 0)
		return call_fail(c, API_UNSUPPORTED,
				 "a message must not be compressed");
	if (json_weight(text) > MESSAGE_WEIGHT_MAX)
		return call_fail(c, API_TOO_LARGE,
				 "a message has too many values");
	json_decref(c->json);
	c->json =
		json_loadb(text.len > 0 ? (const char *)text.ptr : "", text.len,
			   JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
	if (!json_is_object(c->json))
		return call_fail(c, API_INVALID,
				 "a message must be a JSON object");
	return 1;
}

void rpc_refuse_user(struct call *c, const char *cause)
{
	call_refuse(c, API_UNAUTHORIZED, "invalid username: %s", cause);
}

void rpc_refuse_service(struct call *c, const struct service_failure *f)
{
	if (!f->of_keeper && f->kind == API_PRECONDITION)
		call_refuse(c, API_NO_SPACE, "%s", f->cause.text);
	else if (slice_eq(slice_str(f->detail), S("user")))
		rpc_refuse_user(c, f->cause.text);
	else
		service_refuse(c, f);
}

static int read_number(struct call *c, const char *header, uint64_t max,
		       uint64_t *out)
{
	struct slice text = http_value(&c->head, slice_str(header));

	if (text.len > 0 && !slice_to_u64(text, max, out))
		return call_fail(c, API_INVALID, "%s must be a whole number",
				 header);
	return 0;
}

int rpc_stream_read_head(struct rpc_stream *s)
{
	struct call *c = s->call;
	uint64_t keepalive_s = 0;

	if (!slice_starts_nocase(http_value(&c->head, S("content-type")),
				 S(RPC_STREAM_TYPE)))
		return call_fail(c, API_MEDIA_TYPE,
				 "send the body as " RPC_STREAM_TYPE);
	if (read_number(c, "Connect-Timeout-Ms", DURATION_MAX_MS,
			&s->timeout_ms) < 0 ||
	    read_number(c, "Keepalive-Ping-Interval", UINT32_MAX,
			&keepalive_s) < 0)
		return -1;
	s->keepalive_ms =
		(keepalive_s > 0 ? keepalive_s : KEEPALIVE_USUAL_S) * 1000;
	/* An SDK reads with the same timeout, and must hear of ours first. */
	if (s->timeout_ms > 0)
		s->keepalive_ms = MIN(s->keepalive_ms, MAX(s->timeout_ms / 2,
							   KEEPALIVE_LEAST_MS));
	return 0;
}

int rpc_stream_read(struct rpc_stream *s)
{
	struct call *c = s->call;
	struct slice body = buf_slice(&c->body);

	if (rpc_stream_read_head(s) < 0 ||
	    share_hold(c, json_weight(slice_skip(body, RPC_ENVELOPE_LEN))) < 0)
		return -1;

	int taken = rpc_take_message(c, &body);
	if (taken == 0 || (taken > 0 && body.len > 0))
		return call_fail(
			c, API_INVALID,
			"the body must be one message in its envelope");
	buf_fini(&c->body);
	return taken < 0 ? -1 : 0;
}

static bool send_envelope(struct rpc_stream *s, uint8_t flags,
			  struct slice message)
{
	AUTO(buf_fini) struct buf out = buf_new(RPC_ENVELOPE_LEN + message.len);

	if (!TAKE_LEAVING(s->begun, true))
		call_begin(s->call, 200, RPC_STREAM_TYPE);
	buf_u8(&out, flags);
	buf_str32(&out, message);
	return call_write(s->call, buf_slice(&out));
}

static bool send_value(struct rpc_stream *s, uint8_t flags, json_t *message)
{
	AUTO(buf_fini) struct buf text = buf_new(SENT_MAX);

	json_put(&text, message);
	json_decref(message);
	REQUIRE(!text.bad);
	return send_envelope(s, flags, buf_slice(&text));
}

static void note_sending(struct rpc_stream *s)
{
	if (s->keepalive != NULL)
		timer_start(&s->quiet, s->keepalive_ms);
}

bool rpc_stream_send(struct rpc_stream *s, struct slice message)
{
	note_sending(s);
	return send_envelope(s, 0, message);
}

bool rpc_stream_send_json(struct rpc_stream *s, json_t *message)
{
	note_sending(s);
	return send_value(s, 0, message);
}

static void on_quiet(struct timer *t)
{
	struct rpc_stream *s = CONTAINER_OF(t, struct rpc_stream, quiet);

	/* One that is not being read needs no more of them. */
	if (!rpc_stream_send(s, slice_str(s->keepalive)))
		timer_stop(t);
}

static void on_deadline(struct timer *t)
{
	struct rpc_stream *s = CONTAINER_OF(t, struct rpc_stream, deadline);

	call_refuse(s->call, API_TOO_SLOW, "the deadline has passed");
	rpc_stream_end(s);
}

void rpc_stream_start(struct rpc_stream *s)
{
	timer_init(&s->quiet, s->call->server->loop, on_quiet);
	timer_init(&s->deadline, s->call->server->loop, on_deadline);
	if (s->timeout_ms > 0)
		timer_start(&s->deadline, s->timeout_ms);
}

void rpc_stream_stop(struct rpc_stream *s)
{
	timer_stop(&s->quiet);
	timer_stop(&s->deadline);
	s->release(s);
}

void rpc_stream_explain_loss(struct rpc_stream *s, const struct err *e)
{
	struct call *c = s->call;

	if (s->begun && e != NULL && e->code == ERR_UNAVAILABLE)
		call_refuse(c, API_UNAVAILABLE, "the sandbox was %s",
			    sandboxes_is_asleep(c->server, c->sandbox->id)
				    ? "paused"
				    : "killed or reached its end of life");
}

void rpc_stream_end(struct rpc_stream *s)
{
	struct call *c = s->call;
	json_t *error = c->answer;

	rpc_stream_stop(s);
	/* A 502, which has the proxy's shape. */
	if (json_is_integer(json_object_get(error, "code")))
		json_object_set_new(error, "code", json_string("unavailable"));
	send_value(s, FLAG_END, json_pack("{sO*}", "error", error));
	call_finish(c);
}
