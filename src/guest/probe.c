/*
 * We send each socket a SYN in its peer's name, which it must answer with an
 * ACK (RFC 5961, section 4.2). A peer that knows no such connection answers
 * that with a reset. SOCK_DESTROY would need modules, and end the live ones
 * too.
 */
#include "guest/probe.h"

#include <fcntl.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/mem.h"

#define TABLE_MAX (16 * MIB)
/* Of a line of /proc/net/tcp, and of one of tcp6 that is of IPv4 after all. */
#define LINE(prefix) "%*u: " prefix "%8x:%4hx " prefix "%8x:%4hx %2hhx"
#define MAPPED "0000000000000000FFFF0000"

/* Addresses are in network order, and ports in the host's. */
struct connection {
	uint32_t local, remote;
	uint16_t local_port, remote_port;
	uint8_t state;
};

/* RFC 9293, section 3.1. Such a sum comes out the same in either byte order. */
static uint16_t checksum(const struct connection *c, const struct tcphdr *tcp)
{
	uint16_t words[sizeof(*tcp) / 2];
	uint64_t sum = (uint64_t)c->local + c->remote + htons(IPPROTO_TCP) +
		       htons(sizeof(*tcp));

	memcpy(words, tcp, sizeof(words));
	for (size_t i = 0; i < ARRAY_LEN(words); i++)
		sum += words[i];
	while (sum > UINT16_MAX)
		sum = (sum >> 16) + (sum & UINT16_MAX);
	return (uint16_t)~sum;
}

static void send_syn(int raw, const struct connection *c)
{
	const struct sockaddr_in to = {.sin_family = AF_INET,
				       .sin_addr = {c->local}};
	struct {
		struct iphdr ip; /* the kernel completes it */
		struct tcphdr tcp;
	} packet = {
		{.version = IPVERSION,
		 .ihl = sizeof(packet.ip) / 4,
		 .ttl = IPDEFTTL,
		 .protocol = IPPROTO_TCP,
		 .saddr = c->remote,
		 .daddr = c->local},
		{.th_sport = htons(c->remote_port),
		 .th_dport = htons(c->local_port),
		 .th_off = sizeof(packet.tcp) / 4,
		 .th_flags = TH_SYN},
	};

	packet.tcp.th_sum = checksum(c, &packet.tcp);
	sendto(raw, &packet, sizeof(packet), MSG_DONTWAIT,
	       (const struct sockaddr *)&to, sizeof(to));
}

static bool awaits_outside(const struct connection *c)
{
	return (c->state == TCP_ESTABLISHED || c->state == TCP_FIN_WAIT2) &&
	       c->remote != c->local &&
	       ntohl(c->remote) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET;
}

static void probe_table(int raw, const char *path, bool mapped)
{
	AUTO(buf_fini) struct buf table = buf_new(TABLE_MAX);
	struct err ignored;

	if (file_read(AT_FDCWD, path, &table, &ignored) < 0)
		return;
	for (struct slice rest = buf_slice(&table); rest.len > 0;) {
		AUTO(freep) char *line = slice_dup(slice_cut(&rest, '\n'));
		struct connection c;

		/* NOLINTNEXTLINE(cert-err34-c): each field has a width */
		if (sscanf(line, mapped ? LINE(MAPPED) : LINE(""), &c.local,
			   &c.local_port, &c.remote, &c.remote_port,
			   &c.state) == 5 &&
		    awaits_outside(&c))
			send_syn(raw, &c);
	}
}

void probe_connections(void)
{
	AUTO(closep)
	int raw = socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW);

	if (raw < 0)
		return;
	probe_table(raw, "/proc/net/tcp", false);
	probe_table(raw, "/proc/net/tcp6", true);
}
