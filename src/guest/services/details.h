/* Private to the services: what is said about a file. Paths are absolute. */
#pragma once

#include <sys/stat.h>

#include "wire/service.h"

/* It borrows both texts. */
struct file_entry entry_of(const char *path, struct slice link_target,
			   const struct stat *st);

/* Appends a struct file_details, which leaves room in a record for a path. */
void details_put(struct buf *out, const char *path, const struct stat *st);
/* Says it as a record. The second looks the file up first. */
void details_say(const char *path, const struct stat *st);
MUST_CHECK int details_find_and_say(const char *path, struct err *e);

/* Makes these KEY=VALUE, which end with NULL, all of a file's metadata. */
MUST_CHECK int details_set_metadata(int fd, char *const *pairs, struct err *e);
