/* Notes when a secret was sent. Distrusts the gateway's records. */
#pragma once

#include "keeper/context.h"

/* Spares the disk: a repeat within a second is not noted. Starts zeroed. */
struct uses {
	struct use {
		size_t binding; /* its index in that generation's policy */
		uint32_t generation;
		uint64_t noted_ms;
	} recent[16];
};

/* Whatever its verdict: a record names only secrets that have gone out. */
void uses_note(struct uses *u, const struct context *ctx,
	       const struct audit_record *r);
