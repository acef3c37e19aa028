#include "server/audit/query.h"

static int read_number(struct call *c, const char *name, const char *text,
		       const char *what, uint64_t *out)
{
	if (text != NULL && !slice_to_u64(slice_str(text), INT64_MAX, out))
		return call_fail_field(c, API_INVALID, name, "%s must be %s",
				       name, what);
	return 0;
}

static int read_filter(struct call *c, struct audit_filter *out)
{
	const char *term;

	for (size_t i = 0; (term = audit_filter_term(i)) != NULL; i++) {
		const char *value = call_query(c, term);

		if (value != NULL &&
		    audit_filter_set(out, i, slice_str(value),
				     (uint64_t)now_ms(), &c->error) < 0)
			return call_fail_field(c, API_INVALID, term, "%s: %s",
					       term, c->error.text);
	}
	return 0;
}

int audit_query_read(struct call *c, struct audit_query *out)
{
	struct slice last = http_value(&c->head, S("last-event-id"));

	*out = (struct audit_query){.tail = TAIL_ALL};
	if (read_number(c, "after", call_query(c, "after"), "a record's seq",
			&out->after) < 0 ||
	    read_number(c, "tail", call_query(c, "tail"), "a whole number",
			&out->tail) < 0 ||
	    read_filter(c, &out->filter) < 0)
		return -1;
	if (last.len == 0 || c->sandbox == NULL)
		return 0;
	/* Who comes back with the same URL must miss nothing. */
	out->tail = TAIL_ALL;
	return read_number(c, "Last-Event-ID", arena_str(&c->arena, last),
			   "a record's seq", &out->after);
}
