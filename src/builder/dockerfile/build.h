/*
 * Builds a template from steps, which need not come from a file. Blocks, and
 * reports its progress on standard error. The steps are untrusted.
 */
#pragma once

#include "builder/dockerfile/parse.h"
#include "builder/dockerfile/source.h"
#include "builder/registry/pull.h"

struct build_options {
	const struct spec *sandbox; /* settings, policy and roots for RUN */
	const struct registry_options *registry;
	const struct source *context;
	struct strings args; /* NAME=VALUE, for ARG */
	const char *target;  /* the stage to end with; NULL for the last */
	bool no_cache;
};

/* Nothing runs unless every step is supported. An error names the line. */
MUST_CHECK int build_template(struct draft *draft,
			      const struct build_options *options,
			      const struct dockerfile *file, const char *name,
			      struct template **out, struct err *e);
