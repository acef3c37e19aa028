/*
 * A call on airlock-volume, for the loop. It behaves as one on a guest's
 * service does: see server/data/service.h.
 */
#pragma once

#include "server/data/service.h"

struct volume_errand;

/*
 * A tenant's open calls are bounded, but a program can outlast its call. False
 * while the tenant has too many of those.
 */
bool volume_errands_have_room(const char *tenant);
MUST_CHECK int volume_errand_start(struct loop *loop, const char *tenant,
				   const char *const *argv,
				   const struct service_ops *ops, void *owner,
				   struct volume_errand **out, struct err *e);
/* The program then tidies up and leaves. NULL is harmless. */
void volume_errand_free(struct volume_errand *r);

/* Always takes the bytes. False asks the owner to wait for on_drain(). */
bool volume_errand_send(struct volume_errand *r, enum record_type type,
			struct slice body);
void volume_errand_pause(struct volume_errand *r, bool paused);

/* For a server that is leaving: forgets those that were freed and still run. */
void volume_errands_abandon(void);
