#include "keeper/publish.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "wire/service.h"

#define ACCEPT_PAUSE_MS 100 /* when out of descriptors, or full */
#define RECORD_MAX (RECORD_HEAD_LEN + RECORD_BODY_MAX)

struct door {
	struct publisher *publisher;
	int fd;
	struct watch incoming;
	struct spec_port port;
	bool is_v6;
};

struct connection {
	LIST_ENTRY(connection) entry;
	struct publisher *publisher;
	int fd;
	struct watch io;
	struct link_process *service; /* NULL once it is done */

	struct buf up; /* a record that the link has yet to take */
	bool up_ended;
	struct record_reader records;
	struct buf down; /* what the caller has yet to take */
	bool down_ended;
};

struct publisher {
	const struct context *ctx;
	struct link *link;
	struct door doors[2 * SPEC_PORTS_MAX];
	size_t ndoors;
	struct timer accept_pause;
	LIST_HEAD(, connection) connections;
	size_t nconnections;
};

/* Connections */

static void connection_free(struct connection *c)
{
	LIST_REMOVE(c, entry);
	c->publisher->nconnections--;
	link_process_free(c->service);
	watch_stop(&c->io);
	closep(&c->fd);
	buf_fini(&c->up);
	buf_fini(&c->down);
	record_reader_fini(&c->records);
	free(c);
}

/* With a reset, so that what was cut short does not look whole. */
static void connection_abort(struct connection *c)
{
	setsockopt(c->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
		   sizeof(struct linger));
	connection_free(c);
}

static void send_up(struct connection *c)
{
	size_t room;

	while (c->service != NULL && buf_len(&c->up) > 0 &&
	       (room = link_input_room(c->service)) > 0) {
		struct slice part = slice_head(buf_slice(&c->up), room);

		link_input(c->service, part);
		buf_consume(&c->up, part.len);
	}
}

/* These return false if the connection is broken. */
static bool receive_up(struct connection *c)
{
	uint8_t data[RECORD_BODY_MAX];
	ssize_t n = read(c->fd, data, sizeof(data));

	if (n < 0)
		return errno == EAGAIN || errno == EINTR;
	c->up_ended = n == 0;
	record_put(&c->up, n > 0 ? RECORD_DATA : RECORD_DONE,
		   slice_of(data, (size_t)n));
	return true;
}

/* Credit goes back only once all is written, which bounds c->down. */
static bool send_down(struct connection *c)
{
	struct slice data = buf_slice(&c->down);
	ssize_t n = data.len > 0 ? send(c->fd, data.ptr, data.len, MSG_NOSIGNAL)
				 : 0;

	if (n < 0)
		return errno == EAGAIN || errno == EINTR;
	buf_consume(&c->down, (size_t)n);
	if (buf_len(&c->down) > 0)
		return true;
	if (c->down_ended)
		shutdown(c->fd, SHUT_WR);
	if (c->service != NULL)
		link_output_taken(
			c->service, STREAM_STDOUT,
			link_output_untaken(c->service, STREAM_STDOUT));
	return true;
}

static bool receive_down(struct connection *c, struct slice data)
{
	struct record r;
	struct err ignored;
	int got;

	while ((got = record_read(&c->records, &data, &r, &ignored)) > 0) {
		struct slice body = rd_rest(&r.body);

		if (r.type != RECORD_DATA || c->down_ended)
			continue;
		c->down_ended = body.len == 0;
		buf_put(&c->down, body);
	}
	return got == 0 && !c->down.bad;
}

/* May free c. */
static void advance(struct connection *c)
{
	bool is_over = c->service == NULL;

	send_up(c);
	if (!send_down(c) || (is_over && !c->down_ended))
		connection_abort(c);
	else if (is_over && buf_len(&c->down) == 0)
		connection_free(c);
	else
		watch_set(
			&c->io,
			(c->up_ended || buf_len(&c->up) > 0 ? 0 : WATCH_READ) |
				(buf_len(&c->down) > 0 ? WATCH_WRITE : 0));
}

static void on_io(struct watch *w, int events)
{
	struct connection *c = CONTAINER_OF(w, struct connection, io);

	if (events & WATCH_READ && !receive_up(c))
		connection_abort(c);
	else
		advance(c);
}

static void on_output(void *owner, UNUSED enum guest_stream stream,
		      struct slice data)
{
	if (receive_down(owner, data))
		advance(owner);
	else
		connection_abort(owner);
}

static void on_input_taken(void *owner, UNUSED size_t n)
{
	advance(owner);
}

static void on_service_exit(UNUSED void *owner,
			    UNUSED const struct link_exit *exit)
{
}

static void on_service_done(void *owner)
{
	struct connection *c = owner;

	link_process_free(TAKE(c->service));
	advance(c);
}

/* Takes fd. */
static void connection_new(struct publisher *p, int fd, uint16_t port)
{
	static const struct link_process_ops ops = {
		.on_output = on_output,
		.on_input_taken = on_input_taken,
		.on_exit = on_service_exit,
		.on_done = on_service_done,
	};
	struct connection *c = NEW(struct connection);
	char number[sizeof("65535")];
	const char *argv[] = {"connect", number, NULL};
	const struct guest_command command = {
		.argv = (char *const *)argv,
		.user = p->ctx->spec->settings.user,
		.stdio = {STDIO_PIPE, STDIO_PIPE, STDIO_NULL},
		.service = true,
	};
	struct err ignored;

	snprintf(number, sizeof(number), "%u", port);
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	c->publisher = p;
	c->fd = fd;
	c->up = buf_new(RECORD_MAX);
	c->down = buf_new(GUEST_WINDOW + RECORD_MAX);
	watch_init(&c->io, p->ctx->loop, fd, on_io);
	LIST_INSERT_HEAD(&p->connections, c, entry);
	p->nconnections++;
	if (link_spawn(p->link, &command, &ops, c, &c->service, &ignored) < 0)
		connection_abort(c);
	else
		advance(c);
}

/* Listeners */

static void watch_doors(struct publisher *p, int events)
{
	for (size_t i = 0; i < p->ndoors; i++)
		watch_set(&p->doors[i].incoming, events);
}

static void on_accept_pause_over(struct timer *t)
{
	watch_doors(CONTAINER_OF(t, struct publisher, accept_pause),
		    WATCH_READ);
}

static void on_incoming(struct watch *w, UNUSED int events)
{
	const struct door *d = CONTAINER_OF(w, struct door, incoming);
	struct publisher *p = d->publisher;

	if (p->nconnections < PUBLISH_CONNECTIONS_MAX) {
		int fd = accept4(d->fd, NULL, NULL,
				 SOCK_CLOEXEC | SOCK_NONBLOCK);

		if (fd >= 0)
			connection_new(p, fd, d->port.guest);
		if (fd >= 0 || errno == EAGAIN)
			return;
	}
	watch_doors(p, 0);
	timer_start(&p->accept_pause, ACCEPT_PAUSE_MS);
}

/* Fills in port->host, if any would do. Returns -1 and errno. */
static int open_door(struct publisher *p, bool is_v6, struct spec_port *port)
{
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} at = {0};
	socklen_t len = is_v6 ? sizeof(at.v6) : sizeof(at.v4);

	if (is_v6)
		at.v6 = (struct sockaddr_in6){AF_INET6, htons(port->host),
					      .sin6_addr = in6addr_loopback};
	else
		at.v4 = (struct sockaddr_in){
			AF_INET, htons(port->host), {htonl(INADDR_LOOPBACK)}};

	AUTO(closep)
	int fd = socket(at.any.sa_family,
			SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) <
		    0 ||
	    bind(fd, &at.any, len) < 0 || listen(fd, SOMAXCONN) < 0 ||
	    getsockname(fd, &at.any, &len) < 0)
		return -1;
	port->host = ntohs(is_v6 ? at.v6.sin6_port : at.v4.sin_port);

	struct door *d = &p->doors[p->ndoors++];
	*d = (struct door){p, TAKE_FD(fd), .port = *port, .is_v6 = is_v6};
	watch_init(&d->incoming, p->ctx->loop, d->fd, on_incoming);
	return 0;
}

/* "localhost" is ::1 too, where there is one: nobody else must answer there. */
static int publish(struct publisher *p, struct spec_port port, struct err *e)
{
	if (open_door(p, false, &port) == 0 &&
	    (open_door(p, true, &port) == 0 || errno != EADDRINUSE))
		return 0;
	return err_set(
		e, ERR_FAILED,
		"--publish: listen on port %u: %s; name another as HOSTPORT:%u, or take any free one with 0:%u",
		port.host, strerror(errno), port.guest, port.guest);
}

int publisher_new(const struct context *ctx, struct publisher **out,
		  struct err *e)
{
	if (ctx->spec->nports == 0)
		return 0;

	struct publisher *p = NEW(struct publisher);
	p->ctx = ctx;
	LIST_INIT(&p->connections);
	timer_init(&p->accept_pause, ctx->loop, on_accept_pause_over);
	for (size_t i = 0; i < ctx->spec->nports; i++) {
		if (publish(p, ctx->spec->ports[i], e) < 0) {
			publisher_free(p);
			return -1;
		}
	}
	*out = p;
	return 0;
}

void publisher_start(struct publisher *p, struct link *link)
{
	if (p == NULL)
		return;
	p->link = link;
	for (const struct door *d = p->doors; d < p->doors + p->ndoors; d++) {
		if (d->is_v6)
			continue;
		AUTO(freep)
		char *text = xasprintf("port %u is published at 127.0.0.1:%u",
				       d->port.guest, d->port.host);
		journal_event(p->ctx->journal, "%s", text);
		log_say("%s", text);
	}
	watch_doors(p, WATCH_READ);
}

void publisher_free(struct publisher *p)
{
	if (p == NULL)
		return;
	watch_doors(p, 0);
	timer_stop(&p->accept_pause);
	for (size_t i = 0; i < p->ndoors; i++)
		closep(&p->doors[i].fd);
	for (struct connection *c = LIST_FIRST(&p->connections), *next;
	     c != NULL; c = next) {
		next = LIST_NEXT(c, entry);
		connection_free(c);
	}
	free(p);
}
