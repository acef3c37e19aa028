/*
 * A kernel and all its modules as they were shipped, held in memory. They are
 * the operator's choice, and are read with care all the same.
 */
#pragma once

#include "base/arena.h"
#include "base/err.h"

struct kernel_module {
	const char *name;
	struct slice packed;
	struct kernel_module *next;
};

/* Starts zeroed. */
struct kernel_parts {
	struct slice image;
	struct slice builtin; /* modules.builtin; ptr is NULL without one */
	struct kernel_module *modules;
	size_t bytes;
	struct arena arena;
};

/* From a Debian package. */
MUST_CHECK int parts_from_package(struct kernel_parts *p, struct slice package,
				  struct err *e);
/* From an image and, unless NULL, a folder such as /lib/modules/RELEASE. */
MUST_CHECK int parts_from_files(struct kernel_parts *p, const char *image,
				const char *modules, struct err *e);
void parts_fini(struct kernel_parts *p);

/* NULL if there is none. */
const struct kernel_module *parts_module(const struct kernel_parts *p,
					 struct slice name);
bool parts_builtin(const struct kernel_parts *p, struct slice name);
