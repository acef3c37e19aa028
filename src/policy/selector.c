#include "policy/selector.h"

#include "base/buf.h"
#include "policy/policy.h"

#define QUOTE_MAX 64

const char *const selector_keys[SELECT_KINDS] = {
	[SELECT_IP] = "ip",
	[SELECT_CIDR] = "cidr",
	[SELECT_DOMAIN] = "domain",
	[SELECT_WILDCARD] = "wildcard_domain",
};

enum selector_kind selector_guess(struct slice text)
{
	struct addr a;

	if (slice_starts(text, S("*")))
		return SELECT_WILDCARD;
	if (!addr_parse(slice_head(text, slice_find(text, '/')), &a))
		return SELECT_DOMAIN;
	return slice_has(text, '/') ? SELECT_CIDR : SELECT_IP;
}

static int refuse(struct slice text, const char *why, struct err *e)
{
	return err_set(e, ERR_INVALID, "\"%.*s\" %s",
		       SLICE_FMT(slice_head(text, QUOTE_MAX)), why);
}

static int parse_name(struct slice text, struct buf *normal, struct err *e)
{
	struct host host;

	/* Not quoted, since a URL may hold a password. */
	if (slice_has(text, '/') || slice_has(text, '@'))
		return err_set(
			e, ERR_INVALID,
			"expected a host name, not a URL; write it as api.example.com");
	if (slice_has(text, '*'))
		return refuse(
			text,
			"has a * out of place; a wildcard is *.example.com, and goes in wildcard_domain",
			e);
	if (slice_has(text, ':'))
		return refuse(
			text,
			"is not a host name; ports go in a field of their own",
			e);
	if (host_parse(text, &host, e) < 0)
		return -1;
	if (host.is_addr)
		return refuse(text, "is an address, where a name is needed", e);
	if (policy_reserves(&host))
		return refuse(
			text,
			"is reserved for host actions, which need no rule", e);
	buf_str(normal, host.text);
	return 0;
}

static int parse_wildcard(struct slice text, struct buf *normal, struct err *e)
{
	if (!slice_starts(text, S("*.")))
		return refuse(text,
			      "is not a wildcard; write it as *.example.com",
			      e);
	buf_str(normal, "*.");
	return parse_name(slice_skip(text, 2), normal, e);
}

static int parse_range(enum selector_kind kind, struct slice text,
		       struct cidr *range, struct buf *normal, struct err *e)
{
	char spelled[CIDR_TEXT_SIZE];

	if (kind == SELECT_IP && selector_guess(text) != SELECT_IP)
		return refuse(
			text,
			"is not an IP address such as 192.0.2.1; a range goes in cidr, a name in domain",
			e);
	if (cidr_parse(text, range, e) < 0)
		return -1;
	if (kind == SELECT_IP)
		addr_format(&range->base, spelled);
	else
		cidr_format(range, spelled);
	buf_str(normal, spelled);
	return 0;
}

int selector_parse(enum selector_kind kind, struct slice text,
		   struct arena *arena, struct selector *out, struct err *e)
{
	uint8_t room[sizeof("*.") + HOST_NAME_LEN];
	struct buf normal = buf_over(room, sizeof(room));
	int result = 0;

	text = slice_trim(text);
	if (kind == SELECT_DOMAIN)
		result = parse_name(text, &normal, e);
	else if (kind == SELECT_WILDCARD)
		result = parse_wildcard(text, &normal, e);
	else
		result = parse_range(kind, text, &out->range, &normal, e);
	out->kind = kind;
	out->text = arena_copy(arena, buf_slice(&normal));
	return result;
}

/* name may be a wildcard too. The suffix keeps its dot, so never the apex. */
static bool has_name(const struct selector *s, struct slice name)
{
	if (s->kind == SELECT_WILDCARD)
		return slice_ends(name, slice_skip(s->text, 1));
	return s->kind == SELECT_DOMAIN && slice_eq(name, s->text);
}

bool selector_has_host(const struct selector *s, const struct subject *host)
{
	if (host->host == NULL)
		return false;
	if (!host->host->is_addr)
		return has_name(s, host->text);
	return selector_is_addr(s) &&
	       cidr_contains(&s->range, &host->host->addr);
}

bool selector_has_port(const struct selector *s, uint16_t port)
{
	size_t low = 0, high = s->ports.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (s->ports.items[middle] == port)
			return true;
		if (s->ports.items[middle] < port)
			low = middle + 1;
		else
			high = middle;
	}
	return s->ports.count == 0;
}

static bool has_hosts(const struct selector *outer,
		      const struct selector *inner)
{
	if (!selector_is_addr(inner))
		return has_name(outer, inner->text);
	return selector_is_addr(outer) &&
	       outer->range.bits <= inner->range.bits &&
	       cidr_contains(&outer->range, &inner->range.base);
}

bool selector_includes(const struct selector *outer,
		       const struct selector *inner)
{
	if (!has_hosts(outer, inner))
		return false;
	for (size_t i = 0; i < inner->ports.count; i++)
		if (!selector_has_port(outer, inner->ports.items[i]))
			return false;
	return inner->ports.count > 0 || outer->ports.count == 0;
}

bool selector_overlaps(const struct selector *a, const struct selector *b)
{
	if (!has_hosts(a, b) && !has_hosts(b, a))
		return false;
	for (size_t i = 0; i < a->ports.count; i++)
		if (selector_has_port(b, a->ports.items[i]))
			return true;
	return a->ports.count == 0;
}
