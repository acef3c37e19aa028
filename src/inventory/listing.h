/* Findings for people and for programs, never with their values. */
#pragma once

#include "base/buf.h"
#include "inventory/finding.h"

/* Paths in folder are shown relative to it. */
void listing_text(const struct findings *found, const char *folder,
		  struct buf *out);
/* One object a line. */
void listing_json(const struct findings *found, const char *folder,
		  struct buf *out);
/* A line about an imported secret, if a trial on folder cannot lead to its
 * rule. */
void listing_next_step(const struct findings *found, const struct finding *of,
		       const char *folder, struct buf *out);
