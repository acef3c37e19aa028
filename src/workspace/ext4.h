/*
 * Reading a workspace's changes from a microVM's disk, so that they outlive the
 * machine. All of the disk is the guest's work: call this only in a jail.
 */
#pragma once

#include "base/err.h"

/* Writes the upper folder of that sandbox's view as an archive. */
MUST_CHECK int ext4_pack_view(int disk, const char *id, int out, struct err *e);
