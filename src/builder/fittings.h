/*
 * What every sandbox needs of its root, as image/template.h lists it, added to
 * a tree that may hold anything at those paths.
 */
#pragma once

#include "builder/tree.h"

/* A build step gets no "user". *passwd lasts as long as the tree. */
MUST_CHECK int fittings_add(struct tree *t, bool step, struct slice *passwd,
			    struct err *e);
