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
/* The same for LEASE_FETCHED, whose text is the value or why there is none. */
MUST_CHECK int credentials_set_fetched(struct credentials *c,
				       struct slice reference,
				       enum lease_state state,
				       struct slice text, uint64_t until_ms,
				       struct err *e);
void credentials_clear(struct credentials *c);

enum loan {
	LOAN_READY,
	LOAN_WAIT,
	LOAN_REFUSED,
};

/* For lease.c: see lease_borrow(). Sets *ask the first time that it waits. */
enum loan credentials_get(struct credentials *c, const struct binding *b,
			  uint64_t now_ms, struct slice *value, bool *ask,
			  struct refusal *why);
/* Whether the vault has yet to answer some request for a value. */
bool credentials_awaited(const struct credentials *c);
/* Fails if the secret is missing, forbidden or damaged. */
MUST_CHECK int credentials_stand(const struct credentials *c,
				 const struct binding *b, struct refusal *why);

/* Whether every binding's secret stands, and a header's fits in one. */
MUST_CHECK int credentials_check(const struct credentials *c,
				 const struct decision *d, struct refusal *why);
/*
 * After that check and lease_borrow_headers(), adds their fields. The values
 * live in the head's arena.
 */
void credentials_inject(const struct credentials *c, const struct decision *d,
			struct http_msg *head);

/*
 * Has a part of a value, or something made from one, scrubbed as well. Call it
 * at every use: what has gone unused for longest is forgotten first.
 */
void credentials_scrub(struct credentials *c, struct slice part);
const struct scrubber *credentials_scrubber(const struct credentials *c);

/* A host can repeat a secret long after the rule that sent it has gone. */
void credentials_note_host(struct credentials *c, const struct host *host);
void credentials_note_hosts(struct credentials *c, const struct policy *p);
bool credentials_may_be_at(const struct credentials *c,
			   const struct host *host);
