#include "base/cidr.h"

#include "base/reader.h"

#include <stdio.h>

#define ADDR_BITS 128U
#define V4_BITS 32U
#define MAPPED_BITS (ADDR_BITS - V4_BITS)

static struct addr masked(struct addr a, unsigned bits)
{
	for (size_t i = 0; i < sizeof(a.bytes); i++) {
		unsigned kept = MIN(bits, 8);

		a.bytes[i] &= (uint8_t)(0xff00 >> kept);
		bits -= kept;
	}
	return a;
}

struct cidr cidr_of(const struct addr *a)
{
	return (struct cidr){*a, ADDR_BITS};
}

static int not_a_range(struct slice s, const char *why, struct err *e)
{
	return err_set(e, ERR_INVALID, "\"%.*s\" is not an address range: %s",
		       SLICE_FMT(slice_head(s, 2 * CIDR_TEXT_SIZE)), why);
}

int cidr_parse(struct slice s, struct cidr *out, struct err *e)
{
	struct slice length = s, address = slice_cut(&length, '/');
	bool dotted = !slice_has(address, ':');
	uint64_t most = dotted ? V4_BITS : ADDR_BITS, bits = most;
	struct addr a;

	if (!addr_parse(address, &a))
		return not_a_range(
			s, "write it as 192.0.2.0/24 or 2001:db8::/32", e);
	if (address.len < s.len && !slice_to_u64(length, most, &bits))
		return not_a_range(s,
				   dotted ? "its length must be from 0 to 32"
					  : "its length must be from 0 to 128",
				   e);
	if (dotted)
		bits += MAPPED_BITS;
	if (addr_is_v4(&a) && bits < MAPPED_BITS)
		return not_a_range(
			s, "an IPv4-mapped range needs a length of 96 or more",
			e);
	*out = (struct cidr){masked(a, (unsigned)bits), (uint8_t)bits};
	return 0;
}

bool cidr_contains(const struct cidr *c, const struct addr *a)
{
	struct addr base = masked(*a, c->bits);

	return addr_is_v4(a) == addr_is_v4(&c->base) &&
	       memcmp(&base, &c->base, sizeof(base)) == 0;
}

bool cidr_overlaps(const struct cidr *a, const struct cidr *b)
{
	return cidr_contains(a, &b->base) || cidr_contains(b, &a->base);
}

const char *cidr_format(const struct cidr *c, char out[static CIDR_TEXT_SIZE])
{
	char address[INET6_ADDRSTRLEN];

	addr_format(&c->base, address);
	snprintf(out, CIDR_TEXT_SIZE, "%s/%u", address,
		 c->bits - (addr_is_v4(&c->base) ? MAPPED_BITS : 0));
	return out;
}

bool addr_inner_v4(const struct addr *a, struct addr *out)
{
	static const struct cidr nat64 = CIDR_V6(96, 0x00, 0x64, 0xff, 0x9b);
	static const struct cidr six_to_four = CIDR_V6(16, 0x20, 0x02);
	struct slice bytes = slice_of(a->bytes, sizeof(a->bytes));
	struct slice interface = slice_skip(bytes, 8);
	struct reader r;

	if (cidr_contains(&six_to_four, a))
		r = rd_new(slice_skip(bytes, 2));
	else if (cidr_contains(&nat64, a) ||
		 slice_starts(interface, S("\x00\x00\x5e\xfe")) ||
		 slice_starts(interface, S("\x02\x00\x5e\xfe")))
		r = rd_new(slice_skip(bytes, 12));
	else
		return false;
	*out = addr_from_v4(rd_be32(&r));
	return true;
}
