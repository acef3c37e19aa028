/*
 * What the guest does to its kernel around a capture. Where that kernel is the
 * host's, it only stops the other processes and renews the machine id.
 */
#pragma once

#include "base/err.h"
#include "base/slice.h"

/* Learns from the keeper's stream whether this is a microVM. */
void machine_init(int stream);

/*
 * Freezes the other processes and then the disk, to which nothing may be
 * written until machine_resume(). That and machine_thaw() must follow, after a
 * failure too.
 */
MUST_CHECK int machine_quiesce(struct err *e);
/* Thaws the disk, and makes all random numbers from now on depend on seed. */
MUST_CHECK int machine_resume(struct slice seed, struct err *e);
/* Lets the processes run, and find out which connections they have lost. */
void machine_thaw(void);

/* Blocks for a stream in place of one that a capture broke. -1 for none. */
MUST_CHECK int machine_reconnect(void);

MUST_CHECK int machine_set_clock(uint64_t unix_ns, struct err *e);

/* Changes the ids that tell one machine from another, where it has any. */
void machine_renew(void);
