/* Padded standard base64 in bulk, as the API has it. Distrusts the text. */
#pragma once

#include "server/field.h"

void base64_put(struct buf *out, struct slice bytes);

/* How many bytes valid text stands for. */
size_t base64_size(struct slice text);
/* Appends them. The text may be cut at any multiple of four. */
void base64_get(struct buf *out, struct slice text);

/* As in server/field.h: valid text, still encoded, of at most max bytes. */
MUST_CHECK int field_base64(struct call *c, const struct field *f,
			    struct slice *out);
