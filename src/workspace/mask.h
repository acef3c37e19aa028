/*
 * The layer of a view that hides and replaces the host's files. Its folders
 * look like the host's, because an overlay shows those of its top layer.
 */
#pragma once

#include "sandbox/workspace.h"

/* Makes VIEW_MASK in the record, for the masks and stand-ins of the terms. */
MUST_CHECK int mask_make(int record, int workspace,
			 const struct workspace_terms *t, struct err *e);
