/*
 * What one sandbox may have from the vault: its policy's secrets, and its CA.
 */
#pragma once

#include "crypto/ca.h"
#include "policy/policy.h"
#include "vault/safe.h"
#include "wire/gateway.h"
#include "wire/vault.h"

struct grant {
	struct safe *safe;
	char tenant[VAULT_NAME_LEN + 1];
	struct policy *policy;
	struct ca *ca;
	const char *references[POLICY_SECRETS_MAX]; /* each once */
	size_t nreferences;

	struct arena arena;    /* holds these two, and wipes them */
	struct slice settings; /* encoded, for providers */
	struct slice lent;     /* as in VAULT_OPEN */
};

/* The safe must be unlocked, and outlive the grant. */
MUST_CHECK int grant_new(struct safe *safe, const char *tenant,
			 const char *sandbox, struct slice policy,
			 struct grant **out, struct err *e);
/* Copies what follows the policy in VAULT_OPEN, which may be nothing. */
MUST_CHECK int grant_read_rest(struct grant *g, struct reader *fields,
			       struct err *e);
void grant_free(struct grant *g);
void grant_freep(struct grant **g);

/*
 * Decides on one of the grant's references. If the state is LEASE_PRESENT,
 * *entry has a value or a source; otherwise *why gives the cause and a remedy.
 * The caller zeroes it first, and finishes it whatever happens.
 */
MUST_CHECK enum lease_state grant_resolve(const struct grant *g,
					  const char *reference,
					  struct entry *entry, struct err *why);

/* Fails unless the value can go in each header that the secret is put in. */
MUST_CHECK int grant_fits(const struct grant *g, const struct secret_row *row,
			  struct slice value, struct err *why);

/* Fails, with a line for each, if some references cannot be resolved. */
MUST_CHECK int grant_check(const struct grant *g, struct err *e);

/*
 * Appends a certificate, if the policy covers the host. Distrusts both slices.
 */
MUST_CHECK int grant_sign(const struct grant *g, struct slice host,
			  struct slice point, struct buf *out, struct err *e);
