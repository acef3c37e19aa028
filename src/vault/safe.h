/*
 * The store and the keys that open it. Distrusts the store: a row counts only
 * if it opens with its tenant, name, id, hosts and source as associated data.
 */
#pragma once

#include "base/host.h"
#include "crypto/secret.h"
#include "store/store.h"
#include "wire/vault.h"

#define SAFE_KEY_FILE VAULT_FOLDER "/master.key" /* in the state folder */
#define SAFE_SEED_CONTEXT "airlock CA seed 1"

/* Zeroed but for two, it is locked. The rest is set by safe_unlock(). */
struct safe {
	const char *home;     /* the state folder, as an absolute path */
	struct store *shared; /* borrowed; NULL if the folder has its own */
	struct store *store;
	struct secret *master_key, *ca_seed;
};

/*
 * Unlocks with the operator's key, or with the state folder's if key_file is
 * empty. Only an empty store is given a new key. Both files are opened afresh
 * for every caller, so the outcome never depends on who came first or on what
 * has been restored since. A failure leaves the safe as it was.
 */
MUST_CHECK int safe_unlock(struct safe *s, const char *key_file, struct err *e);
void safe_fini(struct safe *s);

/*
 * Between these, what is read stays true, and the master key stays the store's.
 * The second commits if result is 0.
 */
MUST_CHECK int safe_begin(struct safe *s, enum store_voice voice,
			  struct err *e);
MUST_CHECK int safe_end(struct safe *s, int result, struct err *e);

/* A secret as it was found. Zero it first; entry_fini() frees and wipes it. */
struct entry {
	struct arena arena;
	struct secret_row *row; /* NULL if there is no such secret */
	struct secret *value;	/* NULL then too, or if it is damaged */
};

void entry_fini(struct entry *entry);
/* Whether it is intact, and its value is a recipe (wire/recipe.h). */
bool entry_has_source(const struct entry *entry);

/* Looks a secret up by name, or by UUID in either case. */
MUST_CHECK int safe_get(struct safe *s, const char *tenant,
			const char *reference, struct entry *out,
			struct err *e);

/* Whether the reference is this row's name or id. */
bool row_matches(const struct secret_row *row, const char *reference);
/* Whether it is unbound, or bound to this host. */
bool row_may_go_to(const struct secret_row *row, const struct host *host);

/* The value of one of the tenant's rows, or NULL if it is damaged. */
MUST_CHECK struct secret *safe_unseal(const struct safe *s, const char *tenant,
				      const struct secret_row *row);

/* Stores value under the name, id, hosts and source of row. */
MUST_CHECK int safe_put(struct safe *s, const char *tenant,
			struct secret_row row, struct slice value,
			struct err *e);
