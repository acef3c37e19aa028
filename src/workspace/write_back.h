/*
 * Two jailed processes do a write-back. One reads what the sandbox has written,
 * and can write nothing of the host's. The other takes an archive from it, and
 * has the workspace for its root.
 */
#pragma once

#include "workspace/record.h"

/*
 * For a locked record, whose sandbox stands still or has ended. `elsewhere` is
 * another folder to write to, or NULL. Says what it did on standard error.
 */
MUST_CHECK int write_back(struct record *r, const char *elsewhere,
			  struct err *e);

/* For one that has ended: does what its mode asks, and finishes the record. */
MUST_CHECK int write_back_last(struct record *r, const char *elsewhere,
			       struct err *e);
