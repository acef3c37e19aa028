/* What the rest of the server asks of the calling key's terms. */
#pragma once

#include "server/principal.h"
#include "store/admin.h"

/* The term in JSON, or NULL if the key has none. */
const char *principal_default(const struct principal *p, enum key_term term);

/*
 * The same if it also bounds the caller. TERM_POLICY gives the widest policy.
 */
const char *principal_ceiling(const struct principal *p, enum key_term term);

/* False if principal_may_use() passes every sandbox. */
bool principal_has_ceiling(const struct principal *p);
