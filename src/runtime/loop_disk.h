/*
 * A file system of a fixed size for a sandbox to write to, on a loop device.
 * Only the host's root can make one. The sandbox never sees the device.
 */
#pragma once

#include "base/err.h"

/*
 * Returns a mount that is attached nowhere. The device, and its nameless file
 * in the sandbox's folder, go when the last mount does.
 */
MUST_CHECK int loop_disk_mount(int folder, uint64_t room_bytes, struct err *e);
