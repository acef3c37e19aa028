#include "net/guard.h"

#define LOOPBACK "a loopback address"
#define PRIVATE "a private address"
#define LINK_LOCAL "a link-local address"
#define MULTICAST "a multicast address"
#define RESERVED "a reserved address"

/* After IANA's registries of special-purpose addresses. First match wins. */
static const struct {
	struct cidr range;
	const char *what; /* NULL if public */
} ranges[] = {
	{CIDR_V4(0, 0, 0, 0, 8), RESERVED}, /* 0.0.0.0 reaches this machine */
	{CIDR_V4(10, 0, 0, 0, 8), PRIVATE},
	{CIDR_V4(100, 64, 0, 0, 10), "a carrier-grade NAT address"},
	{CIDR_V4(127, 0, 0, 0, 8), LOOPBACK},
	{CIDR_V4(168, 63, 129, 16, 32), "Azure's host agent"},
	{CIDR_V4(169, 254, 0, 0, 16), LINK_LOCAL},
	{CIDR_V4(172, 16, 0, 0, 12), PRIVATE},
	{CIDR_V4(192, 0, 0, 0, 24), RESERVED},
	{CIDR_V4(192, 88, 99, 0, 24), RESERVED},
	{CIDR_V4(192, 168, 0, 0, 16), PRIVATE},
	{CIDR_V4(198, 18, 0, 0, 15), RESERVED},
	{CIDR_V4(224, 0, 0, 0, 4), MULTICAST},
	{CIDR_V4(240, 0, 0, 0, 4), RESERVED},
	{CIDR_V4(0, 0, 0, 0, 0), NULL},

	{CIDR_V6(128, [15] = 1), LOOPBACK},
	{CIDR_V6(96, 0x00, 0x64, 0xff, 0x9b), NULL}, /* NAT64: see within */
	{CIDR_V6(23, 0x20, 0x01), RESERVED},	     /* Teredo, among others */
	{CIDR_V6(3, 0x20), NULL},
	{CIDR_V6(7, 0xfc), PRIVATE},
	{CIDR_V6(10, 0xfe, 0x80), LINK_LOCAL},
	{CIDR_V6(8, 0xff), MULTICAST},
};

static const char *classify(const struct guard *g, const struct addr *a)
{
	size_t i = 0;

	while (i < ARRAY_LEN(ranges) && !cidr_contains(&ranges[i].range, a))
		i++;
	if (i == ARRAY_LEN(ranges))
		return RESERVED;
	if (ranges[i].what != NULL)
		return ranges[i].what;
	for (i = 0; i < g->nown; i++)
		if (memcmp(a, &g->own[i], sizeof(*a)) == 0)
			return "an address of this machine";
	return NULL;
}

const char *guard_refuses(const struct guard *g, const struct endpoint *to,
			  const struct addr *a)
{
	struct endpoint found = {.port = to->port};
	const char *what = classify(g, a);
	struct addr inner;

	if (what == NULL && addr_inner_v4(a, &inner))
		what = classify(g, &inner);
	host_from_addr(a, &found.host);
	if (net_patterns_match(g->grants, to) ||
	    net_patterns_match(g->grants, &found))
		return NULL;
	return what;
}
