/* What the parts of a keeper share. It outlives them all. */
#pragma once

#include "keeper/journal.h"
#include "policy/policy.h"
#include "sandbox/spec.h"
#include "sandbox/vault.h"

struct context {
	struct loop *loop;
	const struct spec *spec;
	const char *id;
	int folder; /* the sandbox's own */
	/* Its guest and processes are those of a snapshot. */
	bool resumed;
	/*
	 * Whose CA it has. A copied process has its roots in memory, so a
	 * resumed clone has its ancestor's.
	 */
	char ca_id[SANDBOX_ID_LEN + 1];
	const char *digest; /* of its template; empty for "host" */
	struct vault_access vault;
	struct journal *journal;

	/* The policy in force. Only keeper/egress.c replaces it. */
	struct policy *policy;
	struct buf policy_json;
	uint32_t generation;
};
