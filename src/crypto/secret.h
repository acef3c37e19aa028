/*
 * Secret bytes: left out of core dumps, wiped on free and on fork, and locked
 * in memory as far as RLIMIT_MEMLOCK allows. They never enter argv, logs,
 * errors or JSON trees. Needs mmap, munmap, madvise and mlock, and no library.
 */
#pragma once

#include "base/slice.h"

#define SECRET_LEN_MAX (16 * KIB)

struct secret;

/* Copies the bytes; the caller wipes its own. NULL is harmless to free. */
MUST_CHECK struct secret *secret_new(struct slice bytes);
void secret_free(struct secret *s);
void secret_freep(struct secret **s);

/* Takes a time that depends only on the lengths. */
bool secret_equal(const struct secret *s, struct slice candidate);
/* The only way out, so one grep audits it. Valid until secret_free(). */
struct slice secret_expose(const struct secret *s);
