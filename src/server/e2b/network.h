/*
 * E2B's network options as a policy of ours. A header's value never enters the
 * policy: it names a secret, or else becomes one (server/e2b/header_values.h).
 */
#pragma once

#include "server/e2b/header_values.h"

#define E2B_EGRESS_OPTIONS "allowOut denyOut rules"

struct e2b_network {
	/* Normalised. NULL asks for the key's default. */
	const char *policy;
	bool is_plain; /* the options ask for no limit and no header */
	struct header_values values;
};

/*
 * Reads those options from `options`, which may be NULL, and blanks the values
 * in it, so that it can be stored. allow_internet_access is c->json's. A
 * failure is the call's answer.
 */
MUST_CHECK int e2b_network_read(struct call *c, json_t *options,
				struct e2b_network *out);

/*
 * After that, for a create: metadata may give a whole policy instead, which is
 * taken out of it.
 */
MUST_CHECK int e2b_network_read_metadata(struct call *c, json_t *metadata,
					 struct e2b_network *out);
