/* The VMM's root: the machine's files, and what it needs in order to run. */
#pragma once

#include "runtime/bind.h"
#include "runtime/vm/vm.h"

/* Starts zeroed, and needs site_fini(). */
struct site {
	struct binds system; /* the host's libraries, less what is hidden */
	struct binds files;
	struct hidden hidden;
};

/* In the keeper. */
MUST_CHECK int site_plan(struct site *s, const struct vm *vm,
			 const struct vm_command *command,
			 const struct mount_table *table, struct err *e);

/* In a new mount namespace, while the caller still has the keeper's ids. */
MUST_CHECK int site_gather(struct site *s, struct err *e);

/* Both then return the site. The first makes it the caller's root. */
MUST_CHECK int site_enter(struct site *s, struct err *e);
MUST_CHECK int site_for_jailer(struct site *s, const char *base,
			       const char *jail, struct err *e);

void site_fini(struct site *s);
