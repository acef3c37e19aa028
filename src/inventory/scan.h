/* Finding the secrets in a text or an environment. Distrusts both. */
#pragma once

#include "inventory/finding.h"
#include "inventory/format.h"

/*
 * Appends what it finds, no two of which overlap. With more than
 * FINDINGS_IN_FILE_MAX, the last is a FOUND_UNREAD.
 */
void scan_text(struct slice text, enum format format, const char *file,
	       struct findings *out);

/*
 * Reads the file into *text, a buffer of FORMAT_TEXT_MAX, and scans it. If it
 * should be text and is not, that is a FOUND_UNREAD.
 */
void scan_file(const char *file, enum format format, struct buf *text,
	       struct findings *out);

void scan_environment(char *const *variables, struct findings *out);
