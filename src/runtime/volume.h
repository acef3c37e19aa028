/*
 * A volume at rest: a folder of the state folder's, which holds
 *
 *   format    VOLUME_FORMAT and a number
 *   files     its content, owned by the ids of the tenant's sandboxes
 *   incoming  for a while, what is to replace that, or has been replaced
 *   mirror    the snapshot of a microVM that has this very content, if any
 *
 * The content is a sandbox's work. Only a sandbox, or a job that volume_run()
 * has confined, looks into it. These calls block.
 */
#pragma once

#include "base/home.h"
#include "base/slice.h"

#define VOLUME_PROGRAM "airlock-volume"
#define VOLUME_MOUNTS_MAX 16 /* in one sandbox */

struct volume {
	const struct home *home;
	const char *tenant, *id;
	int fd; /* of its folder, and its lock; -1 until it is open */
};

/* Each of these three is for any thread, and needs no volume_open(). */
MUST_CHECK int volume_create(const struct volume *v, struct err *e);
/* ERR_UNAVAILABLE while it is locked. One that is not there is no failure. */
MUST_CHECK int volume_remove(const struct volume *v, struct err *e);
/* Of its content, for the caller to free(). */
MUST_CHECK char *volume_path(const struct volume *v);

MUST_CHECK int volume_open(struct volume *v, struct err *e);
void volume_close(struct volume *v);

enum volume_use {
	VOLUME_READ,  /* beside others */
	VOLUME_WRITE, /* beside others; it then has no mirror */
	VOLUME_ALONE,
};

/* Until it is closed. Waits a minute, for a microVM that is giving it back. */
MUST_CHECK int volume_lock(const struct volume *v, enum volume_use use,
			   struct err *e);

MUST_CHECK int volume_set_mirror(const struct volume *v, const char *snapshot,
				 struct err *e);
bool volume_has_mirror(const struct volume *v, const char *snapshot);

/* Returns an exit status. */
typedef int volume_job(char *const argv[]);

/*
 * Calls job in a copy of this process, which must have one thread. Its root is
 * the content, over which it has the power of a sandbox's root. It has only
 * descriptors 0 to 2, and cannot execute, connect or make a file set-id.
 * Returns its status, or -1.
 */
MUST_CHECK int volume_run(const struct volume *v, volume_job *job,
			  char *const argv[], struct err *e);
/*
 * The same in an empty folder, which becomes the content if the status is 0.
 * The job is killed if the disk runs low.
 */
MUST_CHECK int volume_replace(const struct volume *v, volume_job *job,
			      char *const argv[], struct err *e);
