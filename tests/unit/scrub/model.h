/* What the scrubber is meant to do, written slowly and plainly. */
#pragma once

#include "base/buf.h"
#include "scrub/spelling.h"

struct model {
	struct slice text;
	uint8_t *masked;
};

static inline void model_spelling(void *arg, const struct spelling *sp)
{
	struct model *m = arg;

	for (size_t at = 0; at + sp->text.len <= m->text.len; at++) {
		size_t end = at + sp->text.len;

		if (m->text.ptr[at] != sp->text.ptr[0] ||
		    !slice_starts(slice_skip(m->text, at), sp->text))
			continue;
		if (sp->edge_after && end < m->text.len &&
		    (ascii_is_alnum(m->text.ptr[end]) ||
		     slice_has(S("+/-_"), m->text.ptr[end])))
			end++;
		memset(m->masked + at, '*', end - at);
	}
}

/* Appends text, with every spelling of every secret masked. */
static inline void model_scrub(struct buf *out, struct slice text,
			       const struct slice *secrets, size_t count)
{
	if (text.len == 0)
		return;
	struct model m = {text, buf_reserve(out, text.len)};

	REQUIRE(m.masked != NULL);
	memcpy(m.masked, text.ptr, text.len);
	for (size_t i = 0; i < count; i++)
		spellings_visit(secrets[i], model_spelling, &m);
	buf_commit(out, text.len);
}
