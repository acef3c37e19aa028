/*
 * A workspace on the namespace runtime: an overlay of what the sandbox writes,
 * over a mask, over a folder of the host's that it never writes to.
 */
#pragma once

#include "runtime/bind.h"

/* In the view's own folder. */
#define VIEW_MASK "mask"
#define VIEW_WRITTEN "written"
#define VIEW_UPPER VIEW_WRITTEN "/upper"

/* Starts zeroed, and needs view_fini(). With no parts there is no view. */
struct view {
	struct binds parts;
	bool writable;
};

/* Outside. */
MUST_CHECK int view_plan(struct view *v, const struct runtime_view *asked,
			 const struct ids *ids, struct err *e);

/*
 * Inside, once the parts are open: builds it on a tmpfs that it leaves at
 * `site`, and adds it to the mounts.
 */
MUST_CHECK int view_mount(const struct view *v, const char *site,
			  struct binds *mounts, struct err *e);

void view_fini(struct view *v);
