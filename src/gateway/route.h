/*
 * Where a connection from the guest goes, and the rule that all of its names
 * agree: the one looked up, SNI, Host, :authority and an absolute URI's.
 */
#pragma once

#include "gateway/refusal.h"
#include "gateway/sniff.h"
#include "http/msg.h"

struct route {
	struct endpoint to; /* the name looked up, or else the bare address */
	struct greeting greeting;
};

static inline bool route_is_tls(const struct route *r)
{
	return r->greeting.protocol == PROTOCOL_TLS;
}

/* The host that the client thinks it is speaking TLS to. */
const struct host *route_tls_name(const struct route *r);

/*
 * For the policy. `name` is what SNI or Host says; it must outlive the result.
 */
struct destination route_destination(const struct route *r,
				     const struct host *name);

/* Whether TLS asks for the host that was looked up. */
MUST_CHECK int route_check_sni(const struct route *r, struct refusal *why);

/*
 * Checks that too, and the request's own names. Then moves Host into the head's
 * authority, in one spelling, and sets its scheme and *name.
 */
MUST_CHECK int route_check_request(const struct route *r, struct http_msg *head,
				   struct host *name, struct refusal *why);

/* Fills in the record's host, port and kind. It then borrows from r. */
void route_record(const struct route *r, struct audit_record *record);
