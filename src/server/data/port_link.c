#include "server/data/port_link.h"

#include <stdio.h>
#include <sys/socket.h>

#include "base/mem.h"

struct port_link {
	struct loop *loop;
	const struct port_link_ops *ops;
	void *owner;
	struct service *service;
	struct conn *conn; /* the other end of the owner's */
	bool down_ended;
};

static void on_data(void *owner, struct slice data)
{
	struct port_link *l = owner;

	if (!service_send_data(l->service, data))
		conn_pause(l->conn, true);
}

static void on_eof(void *owner)
{
	service_send(((struct port_link *)owner)->service, RECORD_DONE, S(""));
}

static void on_conn_drain(void *owner)
{
	service_pause(((struct port_link *)owner)->service, false);
}

static void fail(struct port_link *l, const struct err *e)
{
	l->ops->on_failure(
		l->owner, &(struct service_failure){API_UPSTREAM, .cause = *e});
}

static void on_error(void *owner, const struct err *e)
{
	fail(owner, e);
}

static void open_pair(struct port_link *l)
{
	static const struct conn_events events = {
		.on_data = on_data,
		.on_eof = on_eof,
		.on_drain = on_conn_drain,
		.on_error = on_error,
	};
	struct err e;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0,
		       pair) < 0) {
		err_fill_sys(&e, "make a connection");
		fail(l, &e);
		return;
	}
	l->conn = conn_new(l->loop, pair[0]);
	conn_own(l->conn, &events, l);
	l->ops->on_open(l->owner, conn_new(l->loop, pair[1]));
}

static int on_record(void *owner, struct record *r)
{
	struct port_link *l = owner;

	if (r->type == RECORD_READY) {
		open_pair(l);
		return 0;
	}
	if (r->type != RECORD_DATA || l->conn == NULL || l->down_ended)
		return -1;
	l->down_ended = r->body.rest.len == 0;
	if (l->down_ended)
		conn_shutdown(l->conn);
	else if (!conn_write(l->conn, r->body.rest))
		service_pause(l->service, true);
	return 0;
}

/* Once the port has said all that it will, the owner has only to read it. */
static void on_end(void *owner, const struct service_failure *f)
{
	struct port_link *l = owner;
	struct err e;

	if (l->down_ended) {
		conn_pause(l->conn, false);
	} else if (f != NULL) {
		l->ops->on_failure(l->owner, f);
	} else {
		err_fill(&e, ERR_FAILED, "the sandbox's answer is cut short");
		fail(l, &e);
	}
}

static void on_service_drain(void *owner)
{
	struct port_link *l = owner;

	if (l->conn != NULL)
		conn_pause(l->conn, false);
}

struct port_link *port_link_new(struct server *s, const char *sandbox_id,
				uint16_t port, const struct port_link_ops *ops,
				void *owner)
{
	static const struct service_ops service_ops = {on_record, on_end,
						       on_service_drain};
	struct port_link *l = NEW(struct port_link);
	char number[sizeof("65535")];

	snprintf(number, sizeof(number), "%u", port);
	*l = (struct port_link){s->loop, ops, owner};
	l->service = service_start(s, sandbox_id, NULL,
				   (const char *[]){"connect", number, NULL},
				   &service_ops, l);
	return l;
}

void port_link_free(struct port_link *l)
{
	if (l == NULL)
		return;
	service_free(l->service);
	conn_abort(l->conn);
	free(l);
}
