/*
 * What a hostile gateway may send to its keeper. The dialler and the journal
 * are stand-ins, so that nothing is ever connected to or written.
 */
#include <sys/socket.h>
#include <unistd.h>

#include "base/mem.h"
#include "fuzz/fuzz.h"
#include "fuzz/stream.h"
#include "keeper/broker.h"
#include "net/dial.h"
#include "wire/gateway.h"

#define ALLOWED "api.example.com"
#define PORT_THAT_CONNECTS 443
#define PORT_THAT_HANGS 80

struct dialler {
	struct loop *loop;
	size_t ndials;
};

struct dial {
	struct dialler *dialler;
	const struct dial_ops *ops;
	void *owner;
	struct deferred report;
};

struct dialler *dialler_new(struct loop *loop,
			    UNUSED const struct net_config *config)
{
	struct dialler *d = NEW(struct dialler);

	d->loop = loop;
	return d;
}

void dialler_free(struct dialler *d)
{
	REQUIRE(d->ndials == 0);
	free(d);
}

static void on_report(struct deferred *report)
{
	struct dial *d = CONTAINER_OF(report, struct dial, report);
	struct dial_result r = {.fd = socket(AF_UNIX, SOCK_STREAM, 0),
				.checked = true};

	d->ops->on_done(d->owner, &r);
	closep(&r.fd);
}

struct dial *dial_start(struct dialler *dialler, const struct endpoint *to,
			const struct dial_ops *ops, void *owner)
{
	struct dial *d = NEW(struct dial);

	REQUIRE(strcmp(to->host.text, ALLOWED) == 0);
	REQUIRE(to->port == PORT_THAT_CONNECTS || to->port == PORT_THAT_HANGS);
	REQUIRE(++dialler->ndials <= GATEWAY_DIALS_MAX);
	*d = (struct dial){dialler, ops, owner};
	if (to->port == PORT_THAT_CONNECTS)
		loop_defer(dialler->loop, &d->report, on_report);
	return d;
}

void dial_free(struct dial *d)
{
	if (d == NULL)
		return;
	d->dialler->ndials--;
	deferred_cancel(&d->report);
	free(d);
}

void journal_add(UNUSED struct journal *j, const struct audit_record *r)
{
	REQUIRE(r->kind != AUDIT_SANDBOX);
	if (r->kind == AUDIT_DIAL && r->verdict == AUDIT_ALLOW)
		REQUIRE(slice_eq(r->host, S(ALLOWED)));
}

static void on_event(void *owner)
{
	const bool *closed = owner;

	REQUIRE(!*closed);
}

static void on_close(void *owner, UNUSED const struct err *e)
{
	bool *closed = owner;

	REQUIRE(!*closed);
	*closed = true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct broker_ops ops = {on_event, on_event, on_close};
	static const struct spec spec = {.settings.pool_size = 4};
	AUTO(policy_freep) struct policy *policy = policy_new();
	struct context ctx = {loop_new(), &spec, .policy = policy,
			      .generation = 2};
	bool closed = false;
	struct err e;

	REQUIRE(policy_add_allow(policy, S(ALLOWED), &e) == 0);
	struct broker *broker = broker_new(&ctx, &ops, &closed);

	/* The second gateway is told the names that the first one left. */
	for (int gateway = 0; gateway < 2; gateway++) {
		struct slice rest = slice_of(data, size);
		int ends[2];

		REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
		broker_attach(broker, ends[0], S("roots"));
		closed = false;
		while (!closed) {
			stream_feed(ends[1], &rest);
			stream_drain(ends[1], NULL);
			loop_poll(ctx.loop);
		}
		close(ends[1]);
	}
	broker_free(broker);
	loop_free(ctx.loop);
	return 0;
}
