/*
 * A sandbox's volumes. The namespace runtime mounts them. A microVM has each to
 * itself: it takes a copy when it starts, and gives that back. The copy passes
 * through here unread.
 */
#pragma once

#include "keeper/archive.h"

struct volumes;

/*
 * Locks those of the spec, which may block for a minute. *out is NULL if there
 * are none, and is to be freed even after a failure.
 */
MUST_CHECK int volumes_open(const struct context *ctx, bool by_copy,
			    struct volumes **out, struct err *e);
/* Abandons a copy, before the link is freed. For both, NULL is harmless. */
void volumes_cancel(struct volumes *v);
void volumes_free(struct volumes *v);

/* Adds what the runtime is to mount to a list with room for it. */
void volumes_list_mounts(const struct volumes *v, struct runtime_mount *mounts,
			 size_t *count);
/* Whether the rest apply. False for NULL. */
bool volumes_are_copied(const struct volumes *v);

/* One of these two at a time. on_done comes later, and may free v. */
void volumes_take(struct volumes *v, struct link *link, archive_done *on_done,
		  void *owner);
/* Each volume is replaced whole or not at all. One failure spares the rest. */
void volumes_give(struct volumes *v, struct link *link, archive_done *on_done,
		  void *owner);

/* They have been given back, and the sandbox is about to be saved as this. */
void volumes_note_snapshot(struct volumes *v, const char *snapshot);
