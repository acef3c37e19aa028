/* An image from a registry, into a draft. Distrusts the registry. */
#pragma once

#include "builder/draft.h"
#include "builder/registry/client.h"
#include "sandbox/spec.h"

/* clang-format off */
#define PULL_OPTIONS \
	{"plain-http", NULL, "Talk to the registry without TLS"}, \
	{"stall-timeout", "TIME", "How long a registry may be silent (default: 60s)"}
/* clang-format on */

/* The defaults, which borrow from the spec. */
struct web_options pull_web_options(const struct spec *spec);

/*
 * Reads the PULL_OPTIONS, and the settings into a spec fresh from spec_init(),
 * from which *out borrows. It has no login, and trusts no address.
 */
MUST_CHECK int pull_read_options(const struct cli_args *args, struct spec *spec,
				 struct registry_options *out, struct err *e);

/*
 * The name that an image gets unless told otherwise, for the caller to free():
 * the reference itself, but with a digest turned into the tag sha256-DIGITS.
 */
MUST_CHECK char *pull_name(const char *reference);

/*
 * Fetches what the draft lacks, with progress on standard error, and commits
 * the image under that name.
 */
MUST_CHECK int pull_image(struct draft *draft,
			  const struct registry_options *options,
			  const char *reference, const char *name,
			  struct template **out, struct err *e);
