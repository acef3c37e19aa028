/*
 * What git on the host would run or read its settings from, and where it keeps
 * credentials, as far as those lie in a workspace. It reads the host's files,
 * which may come from anywhere, and runs nothing.
 */
#pragma once

#include "sandbox/workspace.h"

/* Starts zeroed but for the first two. Its lists are in the arena. */
struct survey {
	struct workspace_terms *terms; /* gains what is to be masked */
	struct arena *arena;
	bool jailed;		/* the workspace has become the root */
	bool masking;		/* the view is yet to be made */
	struct strings guarded; /* relative to the workspace */
	struct strings hooks;	/* the user's core.hooksPath, if relative */
	unsigned budget;	/* of files to read for one checkout */
};

/*
 * The user's settings, the checkout that the workspace is or is in, and the
 * terms' other repositories. With `matches`, also lists all that --hide
 * matches.
 */
void survey_workspace(struct survey *s, struct strings *matches);

/* One more checkout, and its submodules. */
void survey_checkout(struct survey *s, const char *relative);
