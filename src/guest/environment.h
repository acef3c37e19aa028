/* The environment that a command starts with. */
#pragma once

#include "base/arena.h"
#include "guest/account.h"
#include "wire/guest.h"

/* What all of a sandbox's commands have in common. */
struct environment {
	char *const *bound; /* K=V up to a NULL, from the keeper */
	bool trusting;	    /* the files of guest/trust.h exist */
	bool has_tools;	    /* GUEST_TOOLS holds some */
};

/*
 * The defaults, then the sandbox's variables, then the command's. Each name
 * comes once, with its last value. The result borrows from the arguments.
 */
MUST_CHECK char **environment_for(const struct environment *shared,
				  const struct guest_command *command,
				  const struct account *account,
				  struct arena *a);
