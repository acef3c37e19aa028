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
	struct vault_access vault;
	struct journal *journal;

	/* The policy in force. Only keeper/egress.c replaces it. */
	struct policy *policy;
	struct buf policy_json;
	uint32_t generation;
};
