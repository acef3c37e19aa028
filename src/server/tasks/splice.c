#include "server/tasks/splice.h"

void splice_open(struct buf *out, const json_t *object, const char *key)
{
	AUTO(buf_fini) struct buf text = buf_new(out->cap);

	json_put(&text, object);
	out->bad |= text.bad;
	buf_put(out, slice_head(buf_slice(&text), buf_len(&text) - 1));
	buf_printf(out, ",\"%s\":", key);
}

/* A line can end only between tokens, where JSON needs no space. */
void splice_value(struct buf *out, struct slice json)
{
	while (json.len > 0) {
		struct slice line = slice_cut(&json, '\n');

		while (line.len > 0)
			buf_put(out, slice_cut(&line, '\r'));
	}
}
