/* The terms of BINDING_POSTGRES, and what a sandbox is told of them. */
#pragma once

#include "policy/policy.h"

#define POSTGRES_PORT 5432
/* With its NUL. A server would cut a longer name, and so read another. */
#define POSTGRES_NAME_SIZE 64

/* All but the first take the operator's waiver. */
enum postgres_tls {
	POSTGRES_TLS_VERIFY,
	POSTGRES_TLS_UNVERIFIED,
	POSTGRES_TLS_NONE,
};

/* By that enum, and then NULL. */
extern const char *const postgres_tls_names[];

/* Holds no pointer, so a copy outlives the policy. */
struct postgres_terms {
	char user[POSTGRES_NAME_SIZE], database[POSTGRES_NAME_SIZE];
	enum postgres_tls tls;
	char url_env[POSTGRES_NAME_SIZE]; /* or empty */
};

/* Whether both log in alike. */
bool postgres_terms_eq(const struct postgres_terms *a,
		       const struct postgres_terms *b);

/*
 * Appends NAME=VALUE and a NUL for each variable that aims clients at the
 * policy's databases. The first rule gets DATABASE_URL and libpq's own.
 */
void postgres_put_environment(const struct policy *p, struct buf *out);
