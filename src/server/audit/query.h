/* What a caller asks of an audit log. A failure is the call's answer. */
#pragma once

#include "audit/filter.h"
#include "server/call.h"

#define TAIL_ALL UINT64_MAX

struct audit_query {
	struct audit_filter filter; /* lasts as long as the call */
	uint64_t after;		    /* a record's number */
	uint64_t tail; /* how many of the newest, before the filter */
};

MUST_CHECK int audit_query_read(struct call *c, struct audit_query *out);
