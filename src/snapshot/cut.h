/* Cutting a file, whose content is a guest's, into the pieces worth storing. */
#pragma once

#include "base/err.h"
#include "base/slice.h"

enum cut_style {
	CUT_PAGES,   /* every 4 KiB: for what changes in place */
	CUT_CONTENT, /* where the bytes say: for what shifts */
};

typedef int cut_visit(void *arg, uint64_t offset, struct slice piece,
		      struct err *e);

/* Visits pieces of at most PIECE_MAX in order. What it skips is zero. */
MUST_CHECK int cut_file(int fd, uint64_t size, enum cut_style style,
			cut_visit *visit, void *arg, struct err *e);
