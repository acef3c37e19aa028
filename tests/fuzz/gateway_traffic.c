/*
 * A hostile guest and hostile upstreams around one gateway, whose policy and
 * secret change meanwhile. No denied request or foreign key may get out, and
 * the secret may not get in.
 */
#include "base/mem.h"
#include "fuzz/fuzz.h"
#include "fuzz/gateway_rig.h"
#include "gateway/exchange.h"
#include "http/h1_parse.h"

#define POLICY(deny)                                                           \
	"{\"egress\": {\"default_action\": \"deny\", \"allow\": ["             \
	"{\"domain\": \"api.example\", \"ports\": [80, 443, 7000]}],"          \
	"\"deny\": [" deny "{\"domain\": \"api.example\", \"ports\": [80],"    \
	"\"path_prefix\": \"/admin\"}]}, \"tls_interception\": \"on\","        \
	"\"network_credential_rules\": [{\"rule_id\": \"api\","                \
	"\"destination\": {\"exact_host\": \"api.example\"},"                  \
	"\"supported_http_methods\": [\"GET\"],"                               \
	"\"credential_header_bindings\": [{\"header_name\": \"x-key\","        \
	"\"credential_reference_id\": \"token\"}]}]}"

#define STEPS_MAX 64

/*
 * Only TLS lets the two sides differ in version, and a fuzzer cannot get past a
 * handshake. So this serves the guest one version on a route for the other.
 */
struct bridge {
	struct activity activity;
	struct route route;
	struct http_session *session;
};

static void on_request(void *owner, struct http_stream *s,
		       struct http_msg *head, const struct err *fault)
{
	struct bridge *b = owner;

	exchange_start(b->activity.gateway, &b->route, s, head, fault);
}

static void on_close(void *owner)
{
	activity_end(&((struct bridge *)owner)->activity);
	free(owner);
}

static void stop(struct activity *a)
{
	struct http_session *s =
		CONTAINER_OF(a, struct bridge, activity)->session;

	s->ops->end(s, &(struct err){0});
}

static void bridge_to(struct rig *r, enum protocol upstream)
{
	static const struct activity_ops ops = {.stop = stop};
	static const struct http_session_events events = {
		.on_request = on_request, .on_close = on_close};
	int fd = rig_open(&r->guests);

	if (fd < 0)
		return;

	struct bridge *b = NEW(struct bridge);

	activity_begin(&b->activity, r->gateway, &ops);
	b->route = (struct route){{{.text = "api.example"}, 80}, {upstream}};
	b->session = (upstream == PROTOCOL_HTTP1 ? h2_new : h1_new)(
		conn_new(r->loop, fd), HTTP_SERVER, &events, b);
}

static void hang_up(struct rig_sockets *s)
{
	if (s->count > 0)
		closep(&s->all[s->count - 1].fd);
}

/* Returns whether the step has let bytes pass unread. */
static bool take_step(struct rig *r, uint8_t letter, struct slice bytes)
{
	switch (letter) {
	case 'c':
		rig_connect(r, RIG_POOL, 80);
		break;
	case 'd':
		rig_connect(r, RIG_POOL, 53);
		break;
	case 'r':
		rig_connect(r, RIG_POOL, 7000);
		break;
	case 'n':
		rig_connect(r, RIG_POOL + 1, 80);
		break;
	case '1':
	case '2':
		bridge_to(r, letter == '1' ? PROTOCOL_HTTP1 : PROTOCOL_HTTP2);
		break;
	case 'u':
		rig_send(rig_newest(&r->upstreams), bytes);
		return false;
	case 'e':
		shutdown(rig_newest(&r->guests), SHUT_WR);
		return false;
	case 'E':
		shutdown(rig_newest(&r->upstreams), SHUT_WR);
		return false;
	case 'x':
	case 'X':
		hang_up(letter == 'x' ? &r->guests : &r->upstreams);
		return false;
	case 'p':
		rig_set_policy(r, POLICY(""));
		break;
	case 'P':
		rig_set_policy(r, POLICY("{\"domain\": \"api.example\"},"));
		break;
	case 'a':
		rig_set_policy(r, POLICY("{\"ip\": \"203.0.113.1\"},"));
		break;
	case 's':
		rig_lend(r, LEASE_MISSING);
		break;
	case 'f':
		r->refuses_dials = !r->refuses_dials;
		break;
	default:
		break;
	}
	rig_send(rig_newest(&r->guests), bytes);
	return letter == 'r';
}

/* As an origin would read them, up to a tunnel or a method that llhttp lacks.
 */
static void check_requests(struct slice sent)
{
	AUTO(h1_parser_fini) struct h1_parser p;
	enum h1_event event;
	struct err e;

	h1_parser_init(&p, false);
	while ((event = h1_parse(&p, &sent, &e)) > H1_MORE) {
		struct slice target = p.msg.target;

		REQUIRE(!http_next(&p.msg, S("authorization"), NULL));
		REQUIRE(!http_next(&p.msg, S("x-key"), NULL));
		if (event != H1_HEAD)
			continue;
		REQUIRE(!slice_eq(slice_cut(&target, '?'), S("/admin")));
		REQUIRE(slice_starts(http_value(&p.msg, S("host")),
				     S("api.example")));
		if (p.msg.websocket)
			break;
	}
}

static bool holds_secret(struct slice s)
{
	return slice_holds(s, S(RIG_SECRET));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice script = slice_of(data, size), bytes;
	AUTO(buf_fini) struct buf from_guest = buf_new(size);
	bool has_relay = false;
	uint8_t letter = 0;
	struct rig r;

	rig_init(&r, POLICY(""));
	for (int i = 0;
	     i < STEPS_MAX && rig_next_step(&script, &letter, &bytes); i++) {
		has_relay |= take_step(&r, letter, bytes);
		buf_put(&from_guest, letter != 'u' ? bytes : S(""));
		rig_turn(&r);
	}
	rig_hear(&r.guests);
	rig_hear(&r.upstreams);
	for (size_t i = 0; i < r.upstreams.count && !has_relay; i++)
		check_requests(buf_slice(&r.upstreams.all[i].heard));
	/* An upstream can put a part of the secret in a message's own framing.
	 */
	has_relay |= slice_holds(slice_of(data, size), S("application/grpc"));
	for (size_t i = 0; i < r.guests.count && !has_relay; i++)
		REQUIRE(!holds_secret(buf_slice(&r.guests.all[i].heard)) ||
			holds_secret(buf_slice(&from_guest)));
	rig_fini(&r);
	return 0;
}
