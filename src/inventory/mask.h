/* A file's text with stand-ins in place of its secrets. */
#pragma once

#include "base/buf.h"
#include "inventory/finding.h"

/*
 * The findings are all of this text. One that has a secret's name gets that
 * secret's stand-in. A value is masked wherever the text repeats it.
 */
void mask_text(struct slice text, const struct findings *found,
	       struct buf *out);
