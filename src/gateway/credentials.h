/*
 * The secrets that the vault has lent us, and the one place where they are put
 * into a request. The scrubber remembers each after it has gone.
 */
#pragma once

#include "gateway/refusal.h"
#include "http/msg.h"
#include "scrub/scrub.h"
#include "wire/gateway.h"

struct credentials;

MUST_CHECK struct credentials *credentials_new(void);
void credentials_free(struct credentials *c);

/* Copies the value. Fails if there are more references than a policy has. */
MUST_CHECK int credentials_set(struct credentials *c, struct slice reference,
			       enum lease_state state, struct slice value,
			       struct err *e);
void credentials_clear(struct credentials *c);

/* Whether every binding of the decision has a secret that it can use. */
MUST_CHECK int credentials_check(const struct credentials *c,
				 const struct decision *d, struct refusal *why);
/* After that check, adds their fields. The values live in the head's arena. */
void credentials_inject(const struct credentials *c, const struct decision *d,
			struct http_msg *head);

const struct scrubber *credentials_scrubber(const struct credentials *c);

/* A host can repeat a secret long after the rule that sent it has gone. */
void credentials_note_host(struct credentials *c, const struct host *host);
void credentials_note_hosts(struct credentials *c, const struct policy *p);
bool credentials_may_be_at(const struct credentials *c,
			   const struct host *host);
