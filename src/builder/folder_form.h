/*
 * A template's folder form, for the namespace runtime. With subordinate ids,
 * the caller must be in a user namespace that maps them as a sandbox does.
 */
#pragma once

#include "builder/tree.h"
#include "image/template.h"

/* Makes `name` in dir, which nobody else can reach. */
MUST_CHECK int folder_form_write(const struct tree *t, int dir,
				 const char *name,
				 const struct template_owner *owner,
				 struct err *e);

/* Gives something that we have just made the node's owner, mode and time. */
MUST_CHECK int folder_form_stamp(int dir, const char *name,
				 const struct node *node,
				 const struct template_owner *owner,
				 struct err *e);
