/* The terms of an smtp rule: how the gateway logs in, and what mail may go. */
#pragma once

#include "policy/policy.h"

/* RFC 8314, section 3. */
#define PORT_SUBMISSION 587
#define PORT_SUBMISSIONS 465

struct smtp_patterns {
	const struct slice *items; /* as policy/mailbox.h has them */
	size_t count;
};

struct smtp_terms {
	const char *user;
	bool implicit_tls; /* rather than STARTTLS */
	bool oauth;	   /* the secret is an access token, not a password */
	struct smtp_patterns senders, recipients;
};

/* Whether one of them covers this address or pattern, which has no flaw. */
bool smtp_patterns_cover(const struct smtp_patterns *p, struct slice inner);

/* Whether both make the same login. */
bool smtp_same_login(const struct smtp_terms *a, const struct smtp_terms *b);
