/*
 * Everything that a keeper is told about its sandbox. It travels in a sealed
 * memory file, since it may hold a proxy's password and must not be in argv.
 */
#pragma once

#include "runtime/runtime.h"
#include "sandbox/settings.h"

#define SPEC_MAX (16 * MIB)
#define SPEC_ROOTS_MAX (2 * MIB)

/* What `airlock run` exits with, unless that is the command's own status. */
#define STATUS_TIMEOUT 124
#define STATUS_FAILED 125

struct spec {
	struct settings settings;
	struct slice policy;	     /* normalised JSON */
	struct slice upstream_roots; /* PEM: certificates and nothing else */
	struct strings argv, env;
	const char *workdir; /* or NULL */
	struct runtime_mount mounts[RUNTIME_MOUNTS_MAX];
	size_t nmounts;
	struct arena arena; /* holds the above */
};

void spec_init(struct spec *s);
void spec_fini(struct spec *s);

/* SOURCE[:TARGET][:ro|:rw]. The source must exist. */
MUST_CHECK int spec_add_mount(struct spec *s, const char *text, struct err *e);
/* NAME=VALUE. An error does not quote it. */
MUST_CHECK int spec_add_env(struct spec *s, const char *text, struct err *e);
/* Fills upstream_roots from the files that the settings name. */
MUST_CHECK int spec_load_roots(struct spec *s, struct err *e);

/* Decoding needs a spec fresh from spec_init(), and touches no file. */
void spec_encode(const struct spec *s, struct buf *out);
MUST_CHECK int spec_decode(struct spec *s, struct slice bytes, struct err *e);

/* Replaces this process with the sandbox's keeper. Returns only on failure. */
MUST_CHECK int spec_exec_keeper(const struct spec *s, struct err *e);
/* In the keeper: reads the spec that its one argument refers to. */
MUST_CHECK int spec_receive(struct spec *s, const char *argument,
			    struct err *e);
