#include "audit/stand_in.h"

static const char *const ways[] = {
	[CARRIED_HEADER] = "header",
	[CARRIED_BASIC] = "basic",
	[CARRIED_QUERY] = "query",
	[CARRIED_OTHER] = "other",
};

static bool is_name(struct slice s)
{
	for (size_t i = 0; i < s.len; i++)
		if (!ascii_is_alnum(s.ptr[i]) && !slice_has(S("-_."), s.ptr[i]))
			return false;
	return s.len > 0 && s.len <= CARRIAGE_PART_MAX;
}

static bool is_well_formed(const struct carriage *c)
{
	for (size_t i = 0; i < c->detail.len; i++)
		if (c->detail.ptr[i] < ' ' || c->detail.ptr[i] > '~' ||
		    c->detail.ptr[i] == ',')
			return false;
	return c->detail.len <= CARRIAGE_PART_MAX && is_name(c->secret) &&
	       is_name(c->place);
}

void carriage_put(struct buf *list, const struct carriage *c)
{
	char room[4 * CARRIAGE_PART_MAX];
	struct buf entry = buf_over(room, sizeof(room));

	if (!is_well_formed(c))
		return;
	buf_printf(&entry, "%s%.*s %s %.*s%s%.*s", buf_len(list) > 0 ? "," : "",
		   SLICE_FMT(c->secret), ways[c->way], SLICE_FMT(c->place),
		   c->detail.len > 0 ? " " : "", SLICE_FMT(c->detail));
	if (buf_len(list) + buf_len(&entry) <= list->cap)
		buf_put(list, buf_slice(&entry));
}

bool carriage_next(struct slice *list, struct carriage *out)
{
	while (list->len > 0) {
		struct slice rest = slice_cut(list, ',');

		out->secret = slice_cut(&rest, ' ');
		struct slice way = slice_cut(&rest, ' ');
		out->place = slice_cut(&rest, ' ');
		out->detail = rest;
		for (out->way = 0; out->way < ARRAY_LEN(ways); out->way++)
			if (slice_eq(way, slice_str(ways[out->way])) &&
			    is_well_formed(out))
				return true;
	}
	return false;
}
