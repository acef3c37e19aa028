#include "gateway/lookup.h"

#include <sys/socket.h>

#include "base/mem.h"
#include "gateway/dns.h"
#include "gateway/journal.h"
#include "gateway/names.h"
#include "gateway/refusal.h"
#include "http/conn.h"
#include "wire/gateway.h"

#define DATAGRAMS_PER_TURN 32
#define QUERY_MAX 1232 /* a question comes first; the rest can be cut off */
#define STREAM_IDLE_MS 30000
#define STREAM_UNREAD_MAX (CONN_READ_MAX + sizeof(uint16_t) + UINT16_MAX)

static void audit(struct gateway *g, const struct host *name, bool has_address)
{
	struct audit_record record = {
		.kind = AUDIT_DNS,
		.verdict = AUDIT_ALLOW,
		.host = slice_str(name->text),
	};
	struct endpoint to = {*name, 443};
	struct admission admission;
	struct refusal why;

	if (!has_address) {
		refusal_fill(&why, 503, "too many names have been looked up");
		refusal_record(&why, &record);
	} else if (!policy_reserves(name) &&
		   !policy_allows_name(g->policy, name)) {
		policy_admit(g->policy, (struct destination){&to}, &admission);
		refusal_of_verdict(&why, &admission.verdict, &to);
		refusal_record(&why, &record);
	}
	journal_add(g->journal, &record);
}

/* Or a user whose machine has a search domain would be left guessing. */
static void audit_short_name(struct gateway *g, struct slice name)
{
	struct audit_record record = {.kind = AUDIT_DNS, .host = name};
	struct refusal why;

	refusal_fill(&why, 403, "a sandbox has no search domain");
	refusal_advise(&why, "use the host's full name");
	refusal_record(&why, &record);
	if (!journal_is_behind(g->journal))
		journal_add(g->journal, &record);
}

static bool resolve(struct gateway *g, const struct host *name,
		    uint32_t *address)
{
	if (names_find(g->names, name, address))
		return true;

	bool added = names_add(g->names, name, address);

	/* Before the guest hears it, so that our successor knows it too. */
	if (added)
		channel_send(g->keeper, GATEWAY_NAME, slice_str(name->text));
	if (added || !journal_is_behind(g->journal))
		audit(g, name, added);
	return added;
}

static bool answer(struct gateway *g, struct slice message, struct buf *reply)
{
	struct dns_query q;
	uint32_t address = 0;

	if (!dns_parse(message, &q))
		return false;
	if (q.short_name.len > 0 && q.wants_address)
		audit_short_name(g, q.short_name);
	if (q.code == DNS_OK && !resolve(g, &q.name, &address))
		q.code = DNS_FAILED;
	dns_reply(&q, address, reply);
	return true;
}

/* The reply must come from the resolver that was asked. */
static void turn_round(struct msghdr *m)
{
	struct cmsghdr *c = CMSG_FIRSTHDR(m);
	struct in_pktinfo asked;

	if (c == NULL || c->cmsg_level != IPPROTO_IP ||
	    c->cmsg_type != IP_PKTINFO)
		return;
	memcpy(&asked, CMSG_DATA(c), sizeof(asked));
	asked = (struct in_pktinfo){.ipi_spec_dst = asked.ipi_addr};
	memcpy(CMSG_DATA(c), &asked, sizeof(asked));
}

static bool serve_datagram(struct gateway *g, int fd)
{
	uint8_t query[QUERY_MAX], room[DNS_REPLY_MAX];
	struct buf reply = buf_over(room, sizeof(room));
	struct sockaddr_in sender;
	union {
		struct cmsghdr aligned;
		uint8_t bytes[CMSG_SPACE(sizeof(struct in_pktinfo))];
	} control;
	struct iovec data = {query, sizeof(query)};
	struct msghdr m = {
		.msg_name = &sender,
		.msg_namelen = sizeof(sender),
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	ssize_t n = recvmsg(fd, &m, 0);

	if (n >= 0 && answer(g, slice_of(query, (size_t)n), &reply)) {
		data = (struct iovec){room, buf_len(&reply)};
		turn_round(&m);
		sendmsg(fd, &m,
			MSG_NOSIGNAL); /* if it is lost, it is asked again */
	}
	return n >= 0;
}

void lookup_serve_datagrams(struct gateway *g, int fd)
{
	for (int i = 0; i < DATAGRAMS_PER_TURN && serve_datagram(g, fd); i++)
		continue;
}

/* RFC 1035, 4.2.2: each message follows its length. */
struct stream {
	struct activity activity;
	struct conn *conn;
	struct buf unread;
};

static void stream_end(void *owner)
{
	struct stream *s = owner;

	activity_end(&s->activity);
	conn_close(s->conn);
	buf_fini(&s->unread);
	free(s);
}

static void on_data(void *owner, struct slice data)
{
	struct stream *s = owner;

	buf_put(&s->unread, data);
	for (;;) {
		struct reader r = rd_new(buf_slice(&s->unread));
		struct slice message = rd_str16(&r);
		uint8_t room[DNS_REPLY_MAX], framed[2 + DNS_REPLY_MAX];
		struct buf reply = buf_over(room, sizeof(room));
		struct buf out = buf_over(framed, sizeof(framed));

		if (r.bad)
			break;
		if (answer(s->activity.gateway, message, &reply))
			buf_str16(&out, buf_slice(&reply));
		conn_write(s->conn, buf_slice(&out));
		buf_consume(&s->unread, buf_len(&s->unread) - r.rest.len);
	}
	conn_pause(s->conn, !conn_has_room(s->conn));
}

static void on_drain(void *owner)
{
	conn_pause(((struct stream *)owner)->conn, false);
}

static void on_error(void *owner, UNUSED const struct err *e)
{
	stream_end(owner);
}

static void stop(struct activity *a)
{
	stream_end(CONTAINER_OF(a, struct stream, activity));
}

void lookup_serve_stream(struct gateway *g, int fd)
{
	static const struct activity_ops ops = {.is_connection = true,
						.stop = stop};
	static const struct conn_events events = {
		.on_data = on_data,
		.on_eof = stream_end,
		.on_drain = on_drain,
		.on_error = on_error,
	};
	struct stream *s = NEW(struct stream);

	activity_begin(&s->activity, g, &ops);
	s->unread = buf_new(STREAM_UNREAD_MAX);
	s->conn = conn_new(g->loop, fd);
	conn_own(s->conn, &events, s);
	conn_set_idle(s->conn, STREAM_IDLE_MS);
}
