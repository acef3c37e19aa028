#include "gateway/flow.h"

#include "base/fd.h"
#include "base/mem.h"
#include "gateway/client.h"
#include "gateway/dns.h"
#include "gateway/journal.h"
#include "gateway/lookup.h"
#include "gateway/names.h"
#include "gateway/postgres/session.h"
#include "gateway/relay.h"
#include "gateway/smtp/session.h"
#include "policy/kind_smtp.h"

/* Where any protocol may pass, silence could be a wait for the server. */
#define PROBE_AFTER_MS 25
#define PROBE_WEB_AFTER_MS 1000
/* There too, a few bytes that begin like HTTP may be all that is coming. */
#define GUESS_AFTER_MS 250
/* A denied client is heard out only so that it can be told why. */
#define DENIED_PATIENCE_MS 2000
#define PATIENCE_MS 30000

struct flow {
	struct activity activity;
	struct route route;
	struct conn *conn;
	struct buf heard;
	bool ended;
	struct timer patience;

	/* Dialled ahead, to learn whether the server speaks first. */
	struct dial probe;
	int probe_fd;
	struct watch probe_io;
	bool probed;
};

static void flow_free(struct flow *f)
{
	activity_end(&f->activity);
	timer_stop(&f->patience);
	dial_cancel(&f->probe);
	watch_stop(&f->probe_io);
	closep(&f->probe_fd);
	conn_abort(f->conn);
	buf_fini(&f->heard);
	free(f);
}

static void refuse(struct flow *f, const struct refusal *why)
{
	struct audit_record record = {0};

	route_record(&f->route, &record);
	refusal_record(why, &record);
	journal_add(f->activity.gateway->journal, &record);
	flow_free(f);
}

static struct admission admit(const struct flow *f)
{
	struct admission a;

	policy_admit(f->activity.gateway->policy,
		     (struct destination){&f->route.to}, &a);
	return a;
}

static bool can_be_served(const struct flow *f)
{
	enum protocol p = f->route.greeting.protocol;

	return p == PROTOCOL_HTTP1 || p == PROTOCOL_HTTP2 ||
	       (p == PROTOCOL_TLS && !f->ended);
}

/* Where the gateway logs in, the rule picks the protocol. May free f. */
static bool hand_to_login(struct flow *f)
{
	static void (*const starts[BINDING_KINDS])(
		struct gateway * g, struct conn * guest,
		const struct endpoint *to, struct slice heard) = {
		[BINDING_POSTGRES] = postgres_start,
		[BINDING_SMTP] = smtp_start,
	};
	const struct binding *login = admit(f).login;

	if (login == NULL)
		return false;
	starts[login->kind](f->activity.gateway, TAKE(f->conn), &f->route.to,
			    buf_slice(&f->heard));
	flow_free(f);
	return true;
}

/* Acts on the greeting as it stands. */
static void dispatch(struct flow *f)
{
	struct gateway *g = f->activity.gateway;
	const char *rule = NULL;
	struct refusal why;

	if (!f->ended && hand_to_login(f))
		return;
	if (relay_judge(g->policy, &f->route, &rule, &why) == 0) {
		watch_stop(&f->probe_io);
		relay_start(g, &(struct relay_start){
				       .route = &f->route,
				       .guest = TAKE(f->conn),
				       .heard = buf_slice(&f->heard),
				       .guest_ended = f->ended,
				       .upstream = TAKE_FD(f->probe_fd),
				       .peer = f->probe.peer,
			       });
	} else if (can_be_served(f) && !admit(f).reset) {
		client_start(g, &f->route, TAKE(f->conn), buf_slice(&f->heard));
	} else if (postgres_is_heard(buf_slice(&f->heard)) && !f->ended &&
		   !admit(f).reset) {
		postgres_start(g, TAKE(f->conn), &f->route.to,
			       buf_slice(&f->heard));
	} else {
		if (f->route.to.port == PORT_SUBMISSION &&
		    buf_len(&f->heard) == 0 && !admit(f).reset)
			smtp_turn_away(TAKE(f->conn), &why);
		refuse(f, &why);
		return;
	}
	flow_free(f);
}

static void on_server_spoke(struct watch *w, UNUSED int events)
{
	dispatch(CONTAINER_OF(w, struct flow, probe_io));
}

/* If it failed, a client that has yet to speak HTTP should still hear why. */
static void on_probed(struct dial *d, int fd, UNUSED const struct refusal *why)
{
	struct flow *f = CONTAINER_OF(d, struct flow, probe);

	if (fd < 0) {
		timer_start(&f->patience, GUESS_AFTER_MS);
		return;
	}
	f->probe_fd = fd;
	watch_init(&f->probe_io, f->activity.gateway->loop, fd,
		   on_server_spoke);
	watch_set(&f->probe_io, WATCH_READ);
}

static void on_patience_over(struct timer *t)
{
	struct flow *f = CONTAINER_OF(t, struct flow, patience);

	if (f->probed || buf_len(&f->heard) > 0 || !admit(f).raw) {
		dispatch(f);
		return;
	}
	f->probed = true;
	dial_start(&f->probe, f->activity.gateway->dialler, &f->route.to,
		   on_probed);
}

static void on_data(void *owner, struct slice data)
{
	struct flow *f = owner;
	bool is_first = buf_len(&f->heard) == 0, raw = admit(f).raw;

	buf_put(&f->heard, data);
	REQUIRE(!f->heard.bad);
	if (sniff(buf_slice(&f->heard), raw, &f->route.greeting))
		dispatch(f);
	else if (is_first && raw)
		timer_start(&f->patience,
			    f->route.greeting.protocol == PROTOCOL_OTHER
				    ? GUESS_AFTER_MS
				    : PATIENCE_MS);
}

/* Clients do open connections that they turn out not to need. */
static bool was_unused(const struct flow *f)
{
	struct admission a = admit(f);

	return buf_len(&f->heard) == 0 && a.verdict.allow && !a.raw &&
	       port_is_web(f->route.to.port);
}

static void on_eof(void *owner)
{
	struct flow *f = owner;

	f->ended = true;
	if (was_unused(f))
		flow_free(f);
	else
		dispatch(f);
}

static void on_error(void *owner, UNUSED const struct err *e)
{
	struct flow *f = owner;
	struct admission a = admit(f);
	struct refusal why;

	if (a.verdict.allow) {
		flow_free(f);
		return;
	}
	refusal_of_verdict(&why, &a.verdict, &f->route.to);
	refuse(f, &why);
}

static void review(struct activity *a)
{
	struct flow *f = CONTAINER_OF(a, struct flow, activity);
	struct refusal why;

	if (!f->probed)
		return;
	if (dial_is_denied(&f->probe, a->gateway->policy, &why))
		refuse(f, &why);
	else if (!admit(f).verdict.allow)
		dispatch(f);
}

static bool has_work(UNUSED const struct activity *a)
{
	return true;
}

static void stop(struct activity *a)
{
	on_error(CONTAINER_OF(a, struct flow, activity), NULL);
}

static uint64_t first_patience_ms(const struct flow *f)
{
	struct admission a = admit(f);

	if (a.raw)
		return port_is_web(f->route.to.port) ? PROBE_WEB_AFTER_MS
						     : PROBE_AFTER_MS;
	return a.verdict.allow || port_is_web(f->route.to.port)
		       ? PATIENCE_MS
		       : DENIED_PATIENCE_MS;
}

void flow_start(struct gateway *g, int fd, uint32_t address, uint16_t port)
{
	static const struct activity_ops ops = {true, review, has_work, stop};
	static const struct conn_events events = {
		.on_data = on_data,
		.on_eof = on_eof,
		.on_error = on_error,
	};
	bool has_room = g->nconnections < GATEWAY_CONNECTIONS_MAX;
	struct refusal why;

	if (port == DNS_PORT && has_room) {
		lookup_serve_stream(g, fd);
		return;
	}

	struct flow *f = NEW(struct flow);
	bool is_known = names_reverse(g->names, address, &f->route.to.host);

	activity_begin(&f->activity, g, &ops);
	f->route.to.port = port;
	f->probe_fd = -1;
	f->heard = buf_new(SNIFF_MAX + CONN_READ_MAX);
	f->conn = conn_new(g->loop, fd);
	conn_own(f->conn, &events, f);
	timer_init(&f->patience, g->loop, on_patience_over);
	if (!has_room) {
		refusal_fill(&why, 503, "%d connections are open already",
			     GATEWAY_CONNECTIONS_MAX);
		refuse(f, &why);
	} else if (!is_known || port == 0) {
		refusal_fill(&why, 403, "no lookup gave out this address");
		refuse(f, &why);
	} else if (!hand_to_login(f)) {
		timer_start(&f->patience, first_patience_ms(f));
	}
}
