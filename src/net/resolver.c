#include "net/resolver.h"

#include <ares.h>

#include "base/mem.h"
#include "net/address.h"

#define FIRST_TRY_MS 1500 /* each later try waits twice as long */
#define TRIES 3

struct dns_socket {
	LIST_ENTRY(dns_socket) link;
	struct resolver *resolver;
	struct watch io;
	int fd;
};

struct resolver {
	struct loop *loop;
	struct endpoint server;
	ares_channel channel; /* NULL until the first lookup */
	LIST_HEAD(, dns_socket) sockets;
	struct timer retry;
};

/* c-ares cannot cancel one query, so it holds this and not the lookup. */
struct lookup_ticket {
	struct lookup *lookup;
	struct loop *loop;
};

static void arm_retry(struct resolver *r)
{
	struct timeval wait;

	if (ares_timeout(r->channel, NULL, &wait) == NULL)
		timer_stop(&r->retry);
	else
		timer_start(&r->retry, (uint64_t)(wait.tv_sec * 1000 +
						  wait.tv_usec / 1000 + 1));
}

static void on_retry(struct timer *t)
{
	struct resolver *r = CONTAINER_OF(t, struct resolver, retry);

	ares_process_fd(r->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
	arm_retry(r);
}

static void on_socket_ready(struct watch *w, int events)
{
	const struct dns_socket *s = CONTAINER_OF(w, struct dns_socket, io);
	struct resolver *r = s->resolver;

	/* May free s. */
	ares_process_fd(r->channel,
			events & WATCH_READ ? s->fd : ARES_SOCKET_BAD,
			events & WATCH_WRITE ? s->fd : ARES_SOCKET_BAD);
	arm_retry(r);
}

static void on_socket_state(void *arg, ares_socket_t fd, int reads, int writes)
{
	struct resolver *r = arg;
	struct dns_socket *s = LIST_FIRST(&r->sockets);

	while (s != NULL && s->fd != fd)
		s = LIST_NEXT(s, link);
	if (s == NULL) {
		s = NEW(struct dns_socket);
		s->resolver = r;
		s->fd = fd;
		watch_init(&s->io, r->loop, fd, on_socket_ready);
		LIST_INSERT_HEAD(&r->sockets, s, link);
	}
	watch_set(&s->io,
		  (reads ? WATCH_READ : 0) | (writes ? WATCH_WRITE : 0));
	if (!reads && !writes) {
		LIST_REMOVE(s, link);
		free(s);
	}
}

/* Returns a c-ares status. */
static int open_channel(struct resolver *r)
{
	struct ares_options options = {
		.flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
		.ndomains = 0, /* older versions overlook the flag */
		.timeout = FIRST_TRY_MS,
		.tries = TRIES,
		.sock_state_cb = on_socket_state,
		.sock_state_cb_data = r,
	};
	int given = ARES_OPT_FLAGS | ARES_OPT_DOMAINS | ARES_OPT_TIMEOUTMS |
		    ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB;
	char server[ENDPOINT_TEXT_SIZE];
	ares_channel channel = NULL;
	int status = ares_init_options(&channel, &options, given);

	if (status != ARES_SUCCESS)
		return status;
	if (r->server.port != 0)
		status = ares_set_servers_ports_csv(
			channel, endpoint_format(&r->server, server));
	if (status == ARES_SUCCESS)
		r->channel = channel;
	else
		ares_destroy(channel);
	return status;
}

struct resolver *resolver_new(struct loop *loop, const struct endpoint *server)
{
	struct resolver *r = NEW(struct resolver);

	r->loop = loop;
	r->server = *server;
	timer_init(&r->retry, loop, on_retry);
	return r;
}

void resolver_free(struct resolver *r)
{
	if (r == NULL)
		return;
	if (r->channel != NULL)
		ares_destroy(r->channel);
	timer_stop(&r->retry);
	free(r);
}

static void on_report(struct deferred *d)
{
	struct lookup *l = CONTAINER_OF(d, struct lookup, report);

	l->on_done(l);
}

static void record_failure(struct lookup *l, int status)
{
	if (status == ARES_SUCCESS || status == ARES_ENOTFOUND ||
	    status == ARES_ENODATA)
		err_fill(&l->error, ERR_NOT_FOUND, "the name has no address");
	else
		err_fill(&l->error,
			 status == ARES_ETIMEOUT ? ERR_TIMEOUT : ERR_FAILED,
			 "the name could not be looked up: %s",
			 ares_strerror(status));
}

static void record_answer(struct lookup *l, int status,
			  const struct ares_addrinfo *info)
{
	const struct ares_addrinfo_node *node = info ? info->nodes : NULL;

	for (; node != NULL; node = node->ai_next) {
		if (l->naddrs == LOOKUP_ADDRS_MAX) {
			l->naddrs = 0;
			err_fill(&l->error, ERR_LIMIT,
				 "the name has over %d addresses",
				 LOOKUP_ADDRS_MAX);
			return;
		}
		if (address_from_socket(node->ai_addr, &l->addrs[l->naddrs]))
			l->naddrs++;
	}
	if (l->naddrs == 0)
		record_failure(l, status);
}

static void on_answer(void *arg, int status, UNUSED int timeouts,
		      struct ares_addrinfo *info)
{
	AUTO(freep) struct lookup_ticket *ticket = arg;
	struct lookup *l = ticket->lookup;

	if (l != NULL) {
		l->ticket = NULL;
		record_answer(l, status, info);
		loop_defer(ticket->loop, &l->report, on_report);
	}
	if (info != NULL)
		ares_freeaddrinfo(info);
}

void lookup_start(struct lookup *l, struct resolver *r, const struct host *host,
		  void (*on_done)(struct lookup *l))
{
	/* Sorting would connect a socket to each address, unjudged. */
	static const struct ares_addrinfo_hints hints = {
		.ai_flags = ARES_AI_NOSORT,
		.ai_family = AF_UNSPEC,
		.ai_socktype = SOCK_STREAM,
	};
	int status = ARES_SUCCESS;

	lookup_cancel(l);
	l->on_done = on_done;
	l->naddrs = 0;
	if (host->is_addr) {
		l->addrs[l->naddrs++] = host->addr;
		loop_defer(r->loop, &l->report, on_report);
		return;
	}
	if (r->channel == NULL)
		status = open_channel(r);
	l->ticket = NEW(struct lookup_ticket);
	*l->ticket = (struct lookup_ticket){l, r->loop};
	if (status != ARES_SUCCESS) {
		on_answer(l->ticket, status, 0, NULL);
		return;
	}
	ares_getaddrinfo(r->channel, host->text, NULL, &hints, on_answer,
			 l->ticket);
	arm_retry(r);
}

void lookup_cancel(struct lookup *l)
{
	if (l->ticket != NULL)
		TAKE(l->ticket)->lookup = NULL;
	deferred_cancel(&l->report);
}
