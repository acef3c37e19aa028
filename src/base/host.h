/*
 * Addresses, names and ports, each with one spelling, so that comparing two
 * cannot be fooled by notation. The parsers distrust their input.
 */
#pragma once

#include <netinet/in.h>

#include "base/err.h"
#include "base/slice.h"

#define HOST_NAME_LEN 253
#define HOST_LABEL_LEN 63
#define PORT_HTTP 80
#define PORT_HTTPS 443
#define ENDPOINT_TEXT_SIZE (HOST_NAME_LEN + sizeof("[]:65535"))

/* IPv4 is held in its IPv6-mapped form, ::ffff:a.b.c.d. */
struct addr {
	uint8_t bytes[16];
};

/* A DNS name or a bare address. */
struct host {
	bool is_addr;
	struct addr addr;	      /* if is_addr */
	char text[HOST_NAME_LEN + 1]; /* normalised; no brackets */
};

struct endpoint {
	struct host host;
	uint16_t port;
};

/* Dotted-quad IPv4 or IPv6, with no zone, brackets or octal. */
MUST_CHECK bool addr_parse(struct slice s, struct addr *out);
void addr_format(const struct addr *a, char out[static INET6_ADDRSTRLEN]);
bool addr_is_v4(const struct addr *a);
/* To and from IPv4 in host byte order. */
struct addr addr_from_v4(uint32_t v4);
uint32_t addr_v4(const struct addr *a);

/*
 * An address (IPv6 with or without brackets), or a name of two or more labels
 * of a-z, 0-9 and inner hyphens, lower-cased and without trailing dots. A name
 * whose last label is a number is refused: resolvers read it as an address.
 */
MUST_CHECK int host_parse(struct slice s, struct host *out, struct err *e);
void host_from_addr(const struct addr *a, struct host *out);
bool host_eq(const struct host *a, const struct host *b);

/*
 * Splits HOST[:PORT] or [IPV6][:PORT] without judging the host. *port is left
 * alone when s has none. A bare IPv6 address has none.
 */
MUST_CHECK int host_split_port(struct slice s, struct slice *host,
			       uint16_t *port, struct err *e);

MUST_CHECK int endpoint_parse(struct slice s, uint16_t default_port,
			      struct endpoint *out, struct err *e);
bool endpoint_eq(const struct endpoint *a, const struct endpoint *b);
/* Writes HOST:PORT or [IPV6]:PORT, and returns out. */
const char *endpoint_format(const struct endpoint *ep,
			    char out[static ENDPOINT_TEXT_SIZE]);

static inline bool port_is_web(uint16_t port)
{
	return port == PORT_HTTP || port == PORT_HTTPS;
}
