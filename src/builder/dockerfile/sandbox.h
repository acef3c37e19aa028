/*
 * One RUN: a command in a sandbox of its own, and what it has changed. Blocks.
 * The sandbox ends with the call, or with this process. Nothing that comes out
 * of it is trusted.
 */
#pragma once

#include "builder/draft.h"
#include "sandbox/resident.h"

struct sandbox_step {
	/* Its settings, policy and roots. The timeout is the command's. */
	const struct spec *model;
	const struct template *root;
	struct resident_command command;
	bool announce; /* say which runtime it is, and what that lacks */
};

/*
 * Shows the command's output on standard error. If it succeeds, layer names a
 * blob in the draft, or is empty because nothing has changed.
 */
MUST_CHECK int sandbox_run_step(struct draft *draft,
				const struct sandbox_step *step,
				char layer[static DIGEST_SIZE], struct err *e);
