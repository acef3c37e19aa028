/*
 * The service that works on a volume's content, in the records of
 * wire/service.h. A microVM's guest runs it on its copy, and airlock-volume on
 * a volume at rest. The host believes nothing that it hears.
 *
 *   volume ROOT VERB PATH UID GID MODE NUMBER
 *
 * ROOT is where the volume is, and PATH and every link lead from there. Of the
 * rest, what was not asked for is empty.
 *
 *   stat                  ENTRY
 *   change                ENTRY
 *   remove
 *   list     (depth)      ENTRY...
 *   mkdir    (force)      ENTRY
 *   read                  SIZE, DATA...
 *   write    (force)      reads DATA..., DONE; then ENTRY
 *
 * An ENTRY is a struct file_entry and two be64: its last access and its last
 * change, in milliseconds.
 */
#pragma once

#include <sys/statvfs.h>

#include "wire/service.h"

#define SERVICE_VOLUME "volume"

/* After the service's name. */
enum volume_argument {
	VOLUME_ARG_ROOT,
	VOLUME_ARG_VERB,
	VOLUME_ARG_PATH,
	VOLUME_ARG_UID,
	VOLUME_ARG_GID,
	VOLUME_ARG_MODE,
	VOLUME_ARG_NUMBER,
	VOLUME_ARGS,
};

/*
 * airlock-volume STATE-FOLDER TENANT ID WAY SERVICE ARGUMENT...
 *
 * The last two ways are for a caller that has seen to the lock, and take
 * GUEST_SERVICE_SAVE and GUEST_SERVICE_RESTORE too.
 */
#define VOLUME_WAY_READ "read"
#define VOLUME_WAY_WRITE "write"
#define VOLUME_WAY_PEEK "peek"
#define VOLUME_WAY_REPLACE "replace"

/*
 * What volumes leave of the host's disk, for the database and the audit logs:
 * a twentieth of its bytes and of its files, up to these. A microVM that gives
 * one back may use half of that, so that uploads cannot cost it its work.
 */
#define VOLUME_RESERVE_BYTES (1024 * (uint64_t)MIB)
#define VOLUME_RESERVE_FILES 65536

static inline bool volume_disk_is_low(int fd, bool giving_back)
{
	unsigned part = giving_back ? 2 : 1;
	struct statvfs fs;

	if (fstatvfs(fd, &fs) < 0 || fs.f_frsize == 0)
		return true;

	uint64_t blocks =
		MIN(fs.f_blocks / 20, VOLUME_RESERVE_BYTES / fs.f_frsize);
	uint64_t files = MIN(fs.f_files / 20, VOLUME_RESERVE_FILES);
	return fs.f_bavail < blocks / part || fs.f_favail < files / part;
}
