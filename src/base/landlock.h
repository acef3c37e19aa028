/* A second wall, for the day that a system call gets past a seccomp filter. */
#pragma once

#include "base/err.h"

/*
 * Denies the calling thread, for good, all that this kernel's Landlock can:
 * opening or changing files, binding or connecting TCP sockets, abstract Unix
 * sockets, and tracing or signalling others. Descriptors that it holds or is
 * passed still work. Needs no_new_privs. Without Landlock it does nothing.
 */
MUST_CHECK int landlock_deny_all(struct err *e);
