/*
 * Moves a namespace sandbox's files between a service in its guest and a file
 * of ours, unread. The guest may send any bytes, or none: both the size and the
 * time are bounded. It works on a held link.
 */
#pragma once

#include "keeper/context.h"
#include "keeper/link.h"

#define ARCHIVE_FILE "files" /* in a capture */

struct archive;

enum archive_way {
	ARCHIVE_SAVE,
	ARCHIVE_RESTORE,
};

/* Once, and may free the archive. e is NULL on success. */
typedef void archive_done(void *owner, const struct err *e);

/* Makes or reads the file in that capture, which is borrowed for this call. */
MUST_CHECK int archive_start(const struct context *ctx, struct link *link,
			     enum archive_way way, int capture,
			     archive_done *on_done, void *owner,
			     struct archive **out, struct err *e);
/* The same for one folder of a microVM's, and a file that is borrowed. */
MUST_CHECK int archive_start_folder(const struct context *ctx,
				    struct link *link, enum archive_way way,
				    const char *folder, int file,
				    archive_done *on_done, void *owner,
				    struct archive **out, struct err *e);
/* The same for another service that gives or takes an archive. */
MUST_CHECK int archive_start_service(const struct context *ctx,
				     struct link *link, enum archive_way way,
				     const char *const argv[], int file,
				     archive_done *on_done, void *owner,
				     struct archive **out, struct err *e);
/* Kills the service if it still runs. NULL is harmless. */
void archive_free(struct archive *a);
