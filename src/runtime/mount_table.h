/* The mounts that this process sees, from /proc/self/mountinfo. */
#pragma once

#include "base/err.h"
#include "base/slice.h"

struct mount_entry {
	uint64_t id;
	const char *device;  /* the same in all mounts of one file system */
	const char *root;    /* the part of the file system that is mounted */
	const char *point;   /* and where */
	const char *type;    /* such as "ext4" */
	const char *options; /* the file system's, between commas */
};

struct mount_table {
	struct mount_entry *entries;
	size_t count;
	char *text; /* holds the strings */
};

/* *out starts zeroed, and needs mount_table_fini() whatever the result. */
MUST_CHECK int mount_table_read(struct mount_table *out, struct err *e);
MUST_CHECK int mount_table_parse(struct slice text, struct mount_table *out,
				 struct err *e);
void mount_table_fini(struct mount_table *t);
