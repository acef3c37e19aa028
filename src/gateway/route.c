#include "gateway/route.h"

const struct host *route_tls_name(const struct route *r)
{
	return r->greeting.has_name ? &r->greeting.name : &r->to.host;
}

/* A bare address may serve any name. That gains it nothing from the policy. */
static bool is_claim(const struct route *r, const struct host *name)
{
	return r->to.host.is_addr && !name->is_addr;
}

struct destination route_destination(const struct route *r,
				     const struct host *name)
{
	return (struct destination){&r->to, is_claim(r, name) ? name : NULL};
}

int route_check_sni(const struct route *r, struct refusal *why)
{
	const struct host *name = route_tls_name(r);

	if (!r->greeting.has_name && !r->to.host.is_addr)
		return refusal_set(why, 403, "TLS to %s came without SNI",
				   r->to.host.text);
	if (!host_eq(name, &r->to.host) && !is_claim(r, name))
		return refusal_set(why, 403,
				   "the connection is to %s, but SNI says %s",
				   r->to.host.text, name->text);
	return 0;
}

/* *port stays 0 if there is none. */
static int parse_authority(const struct route *r, struct slice text,
			   struct host *name, uint16_t *port,
			   struct refusal *why)
{
	const struct host *usual = route_tls_name(r);
	struct slice host;
	struct err e;

	if (slice_eq(text, slice_str(usual->text)) && !usual->is_addr) {
		*name = *usual;
		return 0;
	}
	if (host_split_port(text, &host, port, &e) < 0 ||
	    host_parse(host, name, &e) < 0)
		return refusal_set(why, 400, "the request's host: %s", e.text);
	if (*port != 0 && *port != r->to.port)
		return refusal_set(
			why, 403,
			"the connection is to port %u, but the request is for %u",
			r->to.port, *port);
	if (!host_eq(name, usual) && (route_is_tls(r) || !is_claim(r, name)))
		return refusal_set(
			why, 403,
			"the connection is to %s, but the request is for %s",
			usual->text, name->text);
	return 0;
}

static struct slice spell_authority(const struct host *name, uint16_t port,
				    struct arena *arena)
{
	char room[ENDPOINT_TEXT_SIZE];
	struct buf text = buf_over(room, sizeof(room));
	bool is_v6 = name->is_addr && !addr_is_v4(&name->addr);

	buf_str(&text, is_v6 ? "[" : "");
	buf_str(&text, name->text);
	buf_str(&text, is_v6 ? "]" : "");
	if (port != 0) {
		buf_u8(&text, ':');
		buf_decimal(&text, port);
	}
	return arena_copy(arena, buf_slice(&text));
}

int route_check_request(const struct route *r, struct http_msg *head,
			struct host *name, struct refusal *why)
{
	const struct http_field *field = http_next(head, S("host"), NULL);
	struct slice scheme = route_is_tls(r) ? S("https") : S("http");
	struct slice given = head->authority;
	struct host other;
	uint16_t port = 0, other_port = 0;

	if (route_is_tls(r) && route_check_sni(r, why) < 0)
		return -1;
	if (field != NULL ? http_next(head, S("host"), field) != NULL
			  : given.len == 0)
		return refusal_set(why, 400, "there must be one Host field");
	if (given.len == 0)
		given = TAKE(field)->value;
	if (parse_authority(r, given, name, &port, why) < 0 ||
	    (field != NULL &&
	     parse_authority(r, field->value, &other, &other_port, why) < 0))
		return -1;
	if (field != NULL && !host_eq(name, &other))
		return refusal_set(why, 403, "the request names both %s and %s",
				   name->text, other.text);
	if (head->scheme.len > 0 && !slice_eq_nocase(head->scheme, scheme))
		return refusal_set(why, 403, "the request's scheme is not %.*s",
				   SLICE_FMT(scheme));
	http_remove(head, S("host"));
	head->scheme = scheme;
	head->authority = spell_authority(name, port, &head->arena);
	return 0;
}

void route_record(const struct route *r, struct audit_record *record)
{
	bool tls = route_is_tls(r) || r->greeting.protocol == PROTOCOL_BAD_TLS;

	record->kind = tls ? AUDIT_TLS : AUDIT_TCP;
	record->host = slice_str(r->to.host.text);
	record->port = r->to.port;
}
