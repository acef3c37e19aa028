/*
 * Calls to the vault of a state folder, which is started if it is not running.
 *
 * A call is one request on a connection of its own. The request leaves before
 * the function that starts it returns, so the vault works while the caller does
 * something else. Starting cannot fail and never calls back; the handler runs
 * once, within VAULT_CALL_MS of the loop's next turn, unless the call is freed
 * first.
 * Every call must be freed, which its handler may do. The vault stays for as
 * long as any call does. Arguments are copied.
 */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/loop.h"
#include "wire/vault.h"

#define VAULT_CALL_MS 20000

struct settings;
struct vault_call;

/* Which vault, and on whose behalf. */
struct vault_access {
	const char *home;	     /* the state folder, which must exist */
	const char *master_key_file; /* the operator's; else NULL or empty */
	const char *tenant;
	/* Optional, for vault_open() and vault_lease(): providers' way out. */
	const struct settings *settings;
	/* Likewise: any number of str8 name, str32 value, never stored. */
	struct slice lent;
};

struct vault_answer {
	/* NULL on success. Its text has a line for each cause. */
	const struct err *error;
	struct slice body; /* dies when the handler returns */
	int fd;		   /* or -1; closed afterwards unless taken */
};

struct vault_handler {
	void (*on_answer)(void *owner, struct vault_answer *a);
	void *owner;
};

/*
 * Checks that the policy, in JSON, can have each of its secrets. The body is
 * the sandbox's CA certificate in PEM; an error names the secrets at fault,
 * with remedies. May be repeated, to vet a new policy: the CA's name and key
 * depend only on the state folder, the tenant and the sandbox's id.
 */
MUST_CHECK struct vault_call *vault_open(struct loop *loop,
					 const struct vault_access *access,
					 const char *sandbox_id,
					 struct slice policy,
					 struct vault_handler handler);

/*
 * The answer's fd is a lease (wire/gateway.h) on that policy, to pass on
 * unread. FREEING THE CALL REVOKES THE LEASE: keep it until the gateway or the
 * policy is replaced. Needs no earlier vault_open(). A missing secret is no
 * error here: the lease reports it.
 */
MUST_CHECK struct vault_call *vault_lease(struct loop *loop,
					  const struct vault_access *access,
					  const char *sandbox_id,
					  struct slice policy,
					  struct vault_handler handler);

/* The body is the bytes that sign the webhooks of the tenant's API key. */
MUST_CHECK struct vault_call *
vault_webhook_secret(struct loop *loop, const struct vault_access *access,
		     const char *key_id, struct vault_handler handler);

/* Any request of wire/vault.h, with the fields that follow the common ones. */
MUST_CHECK struct vault_call *vault_request(struct loop *loop,
					    const struct vault_access *access,
					    uint8_t type, struct slice fields,
					    struct vault_handler handler);

/* The same for a program with no loop: blocks. `answer` may be NULL. */
MUST_CHECK int vault_wait(const struct vault_access *access, uint8_t type,
			  struct slice fields, struct buf *answer,
			  struct err *e);

/* NULL is harmless. */
void vault_call_free(struct vault_call *call);
