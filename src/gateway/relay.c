#include "gateway/relay.h"

#include "base/mem.h"
#include "gateway/journal.h"

#define RULE_TEXT_SIZE 64

struct side {
	struct relay *relay;
	struct side *other;
	struct conn *conn;
	uint64_t bytes; /* that it has sent */
	bool ended;
};

struct relay {
	struct activity activity;
	struct route route;
	struct side guest, upstream;
	struct dial dial;
	struct buf heard; /* until the dial is done */
	char rule[RULE_TEXT_SIZE];
	uint64_t began_ms;
};

static int refuse_raw(const struct route *route, struct refusal *why)
{
	char text[ENDPOINT_TEXT_SIZE];

	refusal_fill(why, 403, "only HTTP and TLS with SNI are allowed here");
	why->lacks_rule = why->lacks_port = !port_is_web(route->to.port);
	if (why->lacks_rule)
		refusal_advise(why, "--allow %s",
			       endpoint_format(&route->to, text));
	return -1;
}

int relay_judge(const struct policy *p, const struct route *route,
		const char **rule, struct refusal *why)
{
	struct admission a;

	policy_admit(p, route_destination(route, route_tls_name(route)), &a);
	*rule = a.verdict.rule;
	if (!a.verdict.allow) {
		refusal_of_verdict(why, &a.verdict, &route->to);
		return -1;
	}
	switch (route->greeting.protocol) {
	case PROTOCOL_OTHER:
		return a.raw ? 0 : refuse_raw(route, why);
	case PROTOCOL_TLS:
		if (!route->greeting.has_name && !route->to.host.is_addr)
			return a.raw ? 0 : route_check_sni(route, why);
		if (route_check_sni(route, why) < 0)
			return -1;
		if (!a.intercept && (route->greeting.has_name || a.raw))
			return 0;
		return refusal_set(why, 403, "the policy has this TLS opened");
	case PROTOCOL_BAD_TLS:
		return refusal_set(why, 403, "the TLS hello is malformed");
	default:
		return refusal_set(why, 403, "HTTP is never passed unread");
	}
}

/* Unless both sides ended by themselves, both are reset. */
static void end(struct relay *r, const struct refusal *why)
{
	bool clean = why == NULL && r->guest.ended && r->upstream.ended;
	struct audit_record record = {
		.time_ms = r->began_ms,
		.verdict = AUDIT_ALLOW,
		.rule = slice_str(r->rule),
		.bytes_sent = r->guest.bytes,
		.bytes_received = r->upstream.bytes,
	};

	route_record(&r->route, &record);
	if (why != NULL)
		refusal_record(why, &record);
	journal_add(r->activity.gateway->journal, &record);
	activity_end(&r->activity);
	dial_cancel(&r->dial);
	(clean ? conn_close : conn_abort)(r->guest.conn);
	(clean ? conn_close : conn_abort)(r->upstream.conn);
	buf_fini(&r->heard);
	free(r);
}

static void on_data(void *owner, struct slice data)
{
	struct side *s = owner;

	s->bytes += data.len;
	if (!conn_write(s->other->conn, data))
		conn_pause(s->conn, true);
}

static void on_drain(void *owner)
{
	conn_pause(((struct side *)owner)->other->conn, false);
}

static void on_eof(void *owner)
{
	struct side *s = owner;

	s->ended = true;
	conn_shutdown(s->other->conn);
	if (s->other->ended)
		end(s->relay, NULL);
}

/* A reset is how many protocols end, so it is no failure of ours. */
static void on_error(void *owner, UNUSED const struct err *e)
{
	end(((struct side *)owner)->relay, NULL);
}

static void side_begin(struct side *s, struct conn *conn)
{
	static const struct conn_events events = {
		.on_data = on_data,
		.on_eof = on_eof,
		.on_drain = on_drain,
		.on_error = on_error,
	};

	s->conn = conn;
	conn_own(conn, &events, s);
}

static void join(struct relay *r, int fd)
{
	side_begin(&r->upstream, conn_new(r->activity.gateway->loop, fd));
	conn_pause(r->guest.conn, false);
	on_data(&r->guest, buf_slice(&r->heard));
	buf_fini(&r->heard);
	if (r->guest.ended)
		conn_shutdown(r->upstream.conn);
}

static void on_dialled(struct dial *d, int fd, const struct refusal *why)
{
	struct relay *r = CONTAINER_OF(d, struct relay, dial);

	if (fd < 0)
		end(r, why);
	else
		join(r, fd);
}

static int judge(struct relay *r, struct refusal *why)
{
	const struct policy *p = r->activity.gateway->policy;
	const char *rule = NULL;

	if (relay_judge(p, &r->route, &rule, why) < 0 ||
	    dial_is_denied(&r->dial, p, why))
		return -1;
	if (!slice_to_str(slice_str(rule), r->rule, sizeof(r->rule)))
		r->rule[0] = '\0';
	return 0;
}

static void review(struct activity *a)
{
	struct relay *r = CONTAINER_OF(a, struct relay, activity);
	struct refusal why;

	if (judge(r, &why) < 0)
		end(r, &why);
}

static bool has_work(const struct activity *a)
{
	const struct relay *r = CONTAINER_OF(a, struct relay, activity);

	return !r->guest.ended || r->upstream.conn == NULL ||
	       !conn_flushed(r->upstream.conn);
}

/* What the kernel has taken from a guest that ended well is still delivered. */
static void stop(struct activity *a)
{
	struct relay *r = CONTAINER_OF(a, struct relay, activity);

	r->upstream.ended |= !has_work(a);
	end(r, NULL);
}

void relay_start(struct gateway *g, const struct relay_start *start)
{
	static const struct activity_ops ops = {true, review, has_work, stop};
	struct relay *r = NEW(struct relay);

	activity_begin(&r->activity, g, &ops);
	r->route = *start->route;
	r->began_ms = loop_now_ms(g->loop);
	r->guest = (struct side){r, &r->upstream, .ended = start->guest_ended};
	r->upstream = (struct side){r, &r->guest};
	r->heard = buf_new(start->heard.len);
	buf_put(&r->heard, start->heard);
	side_begin(&r->guest, start->guest);
	conn_pause(start->guest, true);
	if (start->upstream >= 0) {
		r->dial =
			(struct dial){.to = &r->route.to, .peer = start->peer};
		join(r, start->upstream);
	} else {
		dial_start(&r->dial, g->dialler, &r->route.to, on_dialled);
	}
	review(&r->activity);
}
