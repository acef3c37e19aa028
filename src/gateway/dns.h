/* DNS messages (RFC 1035): one question in, one answer out. Distrusts both. */
#pragma once

#include "base/buf.h"
#include "base/host.h"

#define DNS_PORT 53
#define DNS_REPLY_MAX 512

enum dns_code {
	DNS_OK = 0,
	DNS_MALFORMED = 1,
	DNS_FAILED = 2,
	DNS_NO_SUCH_NAME = 3,
	DNS_UNSUPPORTED = 4,
};

struct dns_query {
	uint16_t id, flags;
	struct slice question; /* as it was sent; empty if unreadable */
	enum dns_code code;    /* what to answer, unless it is DNS_OK */
	struct host name;      /* if it is */
	/* if it has one label, and so does not exist */
	struct slice short_name;
	bool wants_address; /* an IPv4 one; there are no other records */
};

/* False if the message deserves no reply at all. */
MUST_CHECK bool dns_parse(struct slice message, struct dns_query *out);
/* At most DNS_REPLY_MAX bytes. The address is in host byte order. */
void dns_reply(const struct dns_query *q, uint32_t address, struct buf *out);
