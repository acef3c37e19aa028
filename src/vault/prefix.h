/*
 * The prefixes under which a tenant may name sources of its own, each with the
 * login that reads them. They are sealed rows, of a tenant that no caller can
 * name. The requests' fields are not trusted.
 */
#pragma once

#include "vault/safe.h"
#include "wire/recipe.h"
#include "wire/vault.h"

/* VAULT_GRANT, VAULT_UNGRANT and VAULT_GRANTS. */
MUST_CHECK int prefix_grant(struct safe *s, const char *tenant,
			    struct reader *fields, struct err *e);
MUST_CHECK int prefix_ungrant(struct safe *s, const char *tenant,
			      struct reader *fields, struct err *e);
MUST_CHECK int prefix_list(struct safe *s, const char *tenant, struct buf *out,
			   struct err *e);

/* A recipe that its tenant may use now. Borrows from the recipe's bytes. */
struct admitted {
	struct recipe recipe;
	struct source source;
	char login[VAULT_NAME_LEN + 1]; /* or empty */
};

/* ERR_DENIED if the tenant made it, and no granted prefix covers it. */
MUST_CHECK int prefix_admit(struct safe *s, const char *tenant,
			    struct slice recipe, struct admitted *out,
			    struct err *e);

/*
 * Finds the login of one that has any. Fails unless it is intact, and may be
 * sent to the source's server.
 */
MUST_CHECK int prefix_login(struct safe *s, const struct admitted *a,
			    struct entry *out, struct err *e);
