/* Address ranges, each with one spelling. The parser distrusts its input. */
#pragma once

#include "base/host.h"

#define CIDR_TEXT_SIZE (INET6_ADDRSTRLEN + sizeof("/128"))

struct cidr {
	struct addr base; /* host bits are clear */
	uint8_t bits;	  /* of all 128, so an IPv4 /8 has 104 */
};

/* For tables: CIDR_V4(10, 0, 0, 0, 8), and CIDR_V6(10, 0xfe, 0x80). */
#define CIDR_V4(a, b, c, d, len)                                               \
	{                                                                      \
		{{[10] = 0xff, 0xff, a, b, c, d}}, 96 + (len)                  \
	}
#define CIDR_V6(len, ...)                                                      \
	{                                                                      \
		{{__VA_ARGS__}}, len                                           \
	}

/*
 * ADDRESS/LENGTH, or an address alone as a range of one. Host bits are cleared,
 * and an IPv4-mapped range becomes IPv4.
 */
MUST_CHECK int cidr_parse(struct slice s, struct cidr *out, struct err *e);
struct cidr cidr_of(const struct addr *a);

/* IPv4 and IPv6 never meet: ::/0 holds no IPv4 address. */
bool cidr_contains(const struct cidr *c, const struct addr *a);
bool cidr_overlaps(const struct cidr *a, const struct cidr *b);

/* Writes ADDRESS/LENGTH, and returns out. */
const char *cidr_format(const struct cidr *c, char out[static CIDR_TEXT_SIZE]);

/* The IPv4 address that a NAT64, 6to4 or ISATAP address is delivered to. */
MUST_CHECK bool addr_inner_v4(const struct addr *a, struct addr *out);
