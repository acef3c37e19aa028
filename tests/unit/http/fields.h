/* A message's fields as text, "name: value\n" each, so that tables can hold
 * them. */
#pragma once

#include "base/buf.h"
#include "http/msg.h"
#include "unit/unit.h"

/* Borrows the text. */
static inline void add_fields(struct http_msg *m, const char *text)
{
	for (struct slice rest = slice_str(text); rest.len > 0;) {
		struct slice line = slice_cut(&rest, '\n');
		struct slice name = slice_cut(&line, ':');

		http_add(m, name, slice_trim(line));
	}
}

static inline void put_fields(struct buf *out, const struct http_msg *m)
{
	for (size_t i = 0; i < m->nfields; i++)
		buf_printf(out, "%.*s: %.*s\n", SLICE_FMT(m->fields[i].name),
			   SLICE_FMT(m->fields[i].value));
}

#define assert_fields(m, expected)                                             \
	do {                                                                   \
		AUTO(buf_fini) struct buf fields_ = buf_new(MIB);              \
		put_fields(&fields_, m);                                       \
		assert_slice(buf_slice(&fields_), expected);                   \
	} while (0)
