/* What ADD does with an archive, which only the jailed unpacker parses. */
#pragma once

#include "builder/dockerfile/owner.h"
#include "builder/draft.h"
#include "wire/ustar.h"

struct add {
	struct unpack unpack;
	struct allowance allowance;
	struct tar_entry entry;
};

/*
 * Returns 1 if fd holds a tar archive, and 0 if it holds anything else. *a
 * starts zeroed, and needs add_fini().
 */
MUST_CHECK int add_start(struct add *a, const struct draft *draft, int fd,
			 struct err *e);
/* Adds its entries below a folder. With no owner, each keeps its own. */
MUST_CHECK int add_pour(struct add *a, const char *folder,
			const struct owner *owner, struct ustar *out,
			struct err *e);
void add_fini(struct add *a);
