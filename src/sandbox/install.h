/*
 * Where a command is installed on this machine, and what a sandbox has to mount
 * to run it. Nothing is executed. These calls block.
 */
#pragma once

#include "sandbox/spec.h"

struct install {
	const char *entry;	 /* the file to execute */
	struct strings roots;	 /* to mount, each at its own path */
	const char *path;	 /* the folder of its interpreter; or NULL */
	const char *python_base; /* where its modules are; or NULL */
	struct arena arena;
};

/*
 * Looks on PATH, then under ~/.local, nvm, /opt and the like, but in none of
 * the `avoided` folders. False unless there is something to mount. *out starts
 * zeroed, and needs install_fini() either way.
 */
MUST_CHECK bool install_find(const struct spec *spec, const char *command,
			     const struct strings *avoided,
			     struct install *out);
void install_fini(struct install *in);

/* The values of --mount that the spec lacks for it. They live in its arena. */
struct strings install_lacks(struct install *in, const struct spec *spec);

/*
 * Why a spec's command was not found, with the remedy if there is one; for the
 * caller to free().
 */
MUST_CHECK char *install_advise(const struct spec *spec, const char *cause);

/* Whether the path, or what it leads to, lies in one of these real folders. */
bool install_is_within(const char *path, const struct strings *folders);
