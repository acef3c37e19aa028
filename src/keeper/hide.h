/* Which of the host's paths a sandbox must not see, whatever it mounts. */
#pragma once

#include "sandbox/settings.h"

/*
 * Lists the state folder, the files that it only links to, and each master key
 * that is or has been in use. *out starts zeroed, and lives in the arena.
 */
MUST_CHECK int hide_list(const struct settings *s, struct arena *arena,
			 struct strings *out, struct err *e);
