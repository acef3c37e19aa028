/*
 * Why something did not get through, and what would mend it: told to the guest
 * as JSON, and to the operator in the audit log. Quotes the guest, never an
 * upstream, whose bytes could be a secret.
 */
#pragma once

#include "audit/record.h"
#include "policy/policy.h"

#define REFUSAL_TEXT_SIZE 512
#define REFUSAL_JSON_MAX (16 * KIB)

struct refusal {
	uint16_t status; /* below 500 it is a denial, and else a failure */
	char reason[REFUSAL_TEXT_SIZE];
	char remedy[REFUSAL_TEXT_SIZE]; /* a flag, a sentence, or empty */
	const char *rule;		/* that decided, or NULL; borrowed */
	bool lacks_rule; /* no rule names the destination, and one could */
	bool lacks_port; /* that rule should be for this port alone */
};

void refusal_fill(struct refusal *r, uint16_t status, const char *fmt, ...)
	PRINTF(3, 4);
/* The same as an expression worth -1. */
#define refusal_set(r, status, ...) (refusal_fill(r, status, __VA_ARGS__), -1)
void refusal_advise(struct refusal *r, const char *fmt, ...) PRINTF(2, 3);

/* The policy's denial of a connection or a request. */
void refusal_of_verdict(struct refusal *r, const struct verdict *v,
			const struct endpoint *to);
/* An upstream's failure. */
void refusal_of_error(struct refusal *r, const struct err *e);

void refusal_json(const struct refusal *r, const struct endpoint *to,
		  struct buf *out);
/* Fills in the outcome. The record then borrows from r. */
void refusal_record(const struct refusal *r, struct audit_record *record);
