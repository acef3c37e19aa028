/*
 * What a DNS server may answer: be16 flags, then for A and for AAAA, u8 count
 * and str16 records. The server is our own, and no answer is connected to.
 */
#include "base/fd.h"
#include "fuzz/fuzz.h"
#include "net/resolver.h"
#include "support/loopback.h"

#define SERVER "127.0.0.1"
#define DNS_AAAA 28
#define TURNS_MAX 16 /* a reply that is ignored is not waited out */

static struct endpoint server;
static int udp = -1, tcp = -1;
static bool done;

/* The TCP port is held too, for the retry after a truncated reply. */
static void open_server(void)
{
	struct err e;

	REQUIRE(host_parse(S(SERVER), &server.host, &e) == 0);
	while (udp < 0 || tcp < 0) {
		closep(&udp);
		closep(&tcp);
		server.port = 0;
		udp = loopback_bind(SERVER, SOCK_DGRAM, &server.port);
		tcp = loopback_bind(SERVER, SOCK_STREAM, &server.port);
	}
}

static void reply(const struct dns_query *q, struct reader in)
{
	uint16_t flags = rd_be16(&in);

	if (q->type == DNS_AAAA) {
		rd_u8(&in);
		rd_str16(&in);
	}
	uint8_t count = rd_u8(&in);
	dns_reply(udp, q, flags, count, rd_str16(&in));
}

static void on_done(struct lookup *l)
{
	REQUIRE(!done && l->naddrs <= LOOKUP_ADDRS_MAX);
	REQUIRE(l->naddrs > 0 || l->error.text[0] != '\0');
	done = true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct host name = {.text = "api.example.com"};
	struct loop *loop = loop_new();
	struct lookup lookup = {0};
	struct dns_query q;

	open_server();
	struct resolver *resolver = resolver_new(loop, &server);
	done = false;
	lookup_start(&lookup, resolver, &name, on_done);
	for (int turn = 0; turn < TURNS_MAX && !done; turn++) {
		while (dns_receive(udp, &q))
			reply(&q, rd_new(slice_of(data, size)));
		loop_poll(loop);
	}
	lookup_cancel(&lookup);
	resolver_free(resolver);
	loop_free(loop);
	while (dns_receive(udp, &q))
		continue;
	return 0;
}
