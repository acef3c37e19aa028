/*
 * Templates at rest in the state folder: immutable roots, named by digest, and
 * the names that each tenant has for them. What a template holds is untrusted.
 */
#pragma once

#include "base/home.h"

#define TEMPLATE_HOST "host"
#define TEMPLATE_DIGEST_SIZE (sizeof("sha256:") + 64)

struct template
{
	char digest[TEMPLATE_DIGEST_SIZE];
	int fd;		     /* its folder, which is kept while this is open */
	char *const *env;    /* K=V, up to a NULL */
	const char *workdir; /* or NULL */
};

/*
 * Opens NAME, NAME:TAG, NAME@DIGEST or DIGEST among the tenant's. For "host",
 * and for a NULL name, *out is NULL. Blocks briefly.
 */
MUST_CHECK int template_open(const struct home *home, const char *tenant,
			     const char *name, struct template **out,
			     struct err *e);
/* NULL is harmless. */
void template_free(struct template *t);
