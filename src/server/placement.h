/*
 * Which template and runtime a sandbox gets, by the operator's defaults,
 * aliases and minimum.
 */
#pragma once

#include "server/call.h"
#include "store/snapshots.h"

/* Checks those settings, before there are threads: it may boot a guest. */
MUST_CHECK int placement_prepare(struct server *s, struct err *e);

/* Then logs each template that they name and that is not there yet. */
void placement_warn(const struct settings *set);
/* Whether the tenant has a template of that name, or there is such an alias. */
bool placement_finds(const struct settings *set, const char *tenant,
		     const char *name, struct err *e);

/* Without ":latest". */
struct slice template_name_short(struct slice name);

/* Applies the defaults and aliases, and looks for nothing on this machine. */
void placement_name(const struct settings *set, struct sandbox_row *row);
/* Completes the row. A failure is the call's answer. */
MUST_CHECK int placement_choose(struct call *c, struct sandbox_row *row);
/* The same with the default runtime, for a row that no caller has asked for. */
MUST_CHECK int placement_usual(const struct server *s, struct sandbox_row *row,
			       struct arena *a, struct err *e);
/* As the first, for one made from a snapshot. `runtime` was asked for. */
MUST_CHECK int placement_follow(struct call *c, struct sandbox_row *row,
				const char *runtime,
				const struct snapshot_row *from);
