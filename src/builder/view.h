/*
 * A template's layers, unpacked and applied, with nothing added. Look at it
 * with builder/tree.h, and read its files with layer_open_file().
 */
#pragma once

#include "builder/layer.h"
#include "builder/staging.h"
#include "image/shelf.h"

struct view {
	struct tree tree;
	struct staging staging;
	int cache; /* of the layers of build steps */
	int layers[MANIFEST_LAYERS_MAX];
	size_t layer_count;
};

/*
 * One whose every file the caller can read. A step's layers are unpacked once.
 */
MUST_CHECK int view_open(const struct template *t, struct view **out,
			 struct err *e);
/* One whose files have the errand's owner, held to the errand's limits. */
MUST_CHECK int view_open_for(int shelf, const struct template *t,
			     const struct errand *errand, struct view **out,
			     struct err *e);
/* NULL is harmless. */
void view_free(struct view *v);

static inline void view_freep(struct view **v)
{
	view_free(*v);
}
