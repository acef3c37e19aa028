/*
 * One repository of an OCI registry, with whatever login it asks for. Blocks.
 * Distrusts the registry, and verifies nothing: that is for the caller.
 */
#pragma once

#include "builder/registry/remote.h"
#include "builder/registry/web.h"
#include "crypto/secret.h"

struct registry_options {
	struct web_options web;
	const char *user; /* NULL, with the password, to be anonymous */
	const struct secret *password;
};

struct registry;

/* Sends nothing yet. The arguments must outlive it. */
MUST_CHECK int registry_new(const struct registry_options *options,
			    const struct remote *image, struct registry **out,
			    struct err *e);
void registry_freep(struct registry **r);

enum registry_part {
	REGISTRY_MANIFEST, /* or an index */
	REGISTRY_BLOB,
};

/* name is a valid tag or digest. on_data is as for web_get(). */
MUST_CHECK int
registry_get(struct registry *r, enum registry_part part, const char *name,
	     int (*on_data)(void *owner, struct slice data, struct err *e),
	     void *owner, struct err *e);

/* An on_data whose owner is a struct buf. More than its cap is ERR_LIMIT. */
int registry_collect(void *buf, struct slice data, struct err *e);
