/*
 * One decision, as the gateway reports it and the audit log keeps it. Every
 * text may come from the guest, and the whole record from a hostile gateway.
 */
#pragma once

#include "base/buf.h"
#include "base/reader.h"

#define AUDIT_TEXT_MAX 1024 /* longer texts are cut when encoded */
#define AUDIT_ENCODED_MAX (12 * KIB)

enum audit_kind {
	AUDIT_DNS = 1, /* the first lookup of a name */
	AUDIT_TCP,     /* a connection that is relayed, or ends before HTTP */
	AUDIT_TLS,     /* the same, once it is known to be TLS */
	AUDIT_HTTP,    /* a request */
	AUDIT_DIAL,    /* the keeper's own: a connection made for the gateway */
	AUDIT_SANDBOX, /* likewise: start, end, restarts, new policies */
	AUDIT_ACTION,  /* likewise: a host action. It is never encoded */
	AUDIT_POSTGRES, /* a connection on which the gateway logs in */
	AUDIT_SMTP,	/* likewise */
};

enum audit_verdict {
	AUDIT_ALLOW = 1,
	AUDIT_DENY,
	AUDIT_ERROR, /* allowed, but it failed */
};

/* Whatever does not apply is zero or empty. */
struct audit_record {
	uint64_t seq;	  /* its number; only audit_log_read() gives one */
	uint64_t time_ms; /* when it began, since the epoch */
	uint32_t duration_ms;
	enum audit_kind kind;
	enum audit_verdict verdict;
	struct slice host;
	uint16_t port;
	struct slice address; /* that was dialled */
	struct slice method;
	struct slice path;   /* without the query, which may hold keys */
	struct slice action; /* a host action's name */
	struct slice rule;   /* that gave the verdict */
	/* The credential rules applied and their secrets' names: "a,b". */
	struct slice credential_rule, secret;
	/* Where none applied on a host that has some: "RULE: why not". */
	struct slice near_miss;
	struct slice stand_ins; /* as audit/stand_in.h has them */
	struct slice reason;	/* of a denial or an error */
	struct slice remedy;	/* such as "--allow example.com" */
	uint16_t status;
	/* By the guest. For HTTP, of the bodies. */
	uint64_t bytes_sent, bytes_received;
	uint32_t scrubbed; /* secrets masked in the response */
};

void audit_encode(struct buf *out, const struct audit_record *r);
/* Reads one record, whose slices borrow from the reader's bytes. */
MUST_CHECK bool audit_decode(struct reader *in, struct audit_record *out);
