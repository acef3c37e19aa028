/* Paging, as in server/field.h. A cursor is a place in hexadecimal. */
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "server/field.h"

#define LIMIT_USUAL 100
#define LIMIT_MAX 1000
#define CURSOR_PREFIX "pc1_"
#define PLACE_MAX 512

static int bad_cursor(struct call *c)
{
	return call_fail_field(
		c, API_INVALID, "cursor",
		"cursor must be the next_cursor of an earlier page of this list");
}

static int read_cursor(struct call *c, struct slice cursor, const char **out)
{
	struct slice hex = slice_skip(cursor, strlen(CURSOR_PREFIX));

	if (!slice_starts(cursor, S(CURSOR_PREFIX)) || hex.len % 2 != 0 ||
	    hex.len / 2 > PLACE_MAX)
		return bad_cursor(c);
	char *place = arena_alloc(&c->arena, 1, hex.len / 2 + 1);
	for (size_t i = 0; i < hex.len / 2; i++) {
		int high = text_hex_digit(hex.ptr[2 * i]);
		int low = text_hex_digit(hex.ptr[2 * i + 1]);

		if (high < 0 || low < 0 || high + low == 0)
			return bad_cursor(c);
		place[i] = (char)(high << 4 | low);
	}
	*out = place;
	return 0;
}

int page_begin(struct call *c, struct page *out)
{
	struct slice limit = slice_str(call_query(c, "limit"));
	struct slice cursor = slice_str(call_query(c, "cursor"));
	uint64_t n = 0;

	if (limit.len > 0 && !slice_to_u64(limit, UINT64_MAX, &n))
		return call_fail_field(c, API_INVALID, "limit",
				       "limit must be a whole number");
	*out = (struct page){.limit = n == 0 ? LIMIT_USUAL : MIN(n, LIMIT_MAX)};
	if (cursor.len > 0 && read_cursor(c, cursor, &out->after) < 0)
		return -1;
	out->data = json_array();
	return call_answer(
		c, 200, json_pack("{so sn}", "data", out->data, "next_cursor"));
}

bool page_add(struct call *c, struct page *p, const char *place, json_t *item)
{
	char room[sizeof(CURSOR_PREFIX) + 2 * (size_t)PLACE_MAX];
	struct buf cursor = buf_over(room, sizeof(room));

	if (json_array_size(p->data) < p->limit) {
		json_array_append_new(p->data, item);
		p->last = arena_str(&c->arena, slice_str(place));
		return true;
	}
	json_decref(item);
	buf_str(&cursor, CURSOR_PREFIX);
	text_hex(&cursor, slice_head(slice_str(p->last), PLACE_MAX));
	json_object_set_new(c->answer, "next_cursor",
			    json_bytes(buf_slice(&cursor)));
	return false;
}

int page_id(struct call *c, const struct page *p, const char *prefix)
{
	return p->after == NULL || id_is(prefix, slice_str(p->after))
		       ? 0
		       : bad_cursor(c);
}

int page_number(struct call *c, const struct page *p, int64_t none,
		int64_t *out)
{
	uint64_t n = 0;

	if (p->after != NULL &&
	    !slice_to_u64(slice_str(p->after), INT64_MAX, &n))
		return bad_cursor(c);
	*out = p->after != NULL ? (int64_t)n : none;
	return 0;
}

bool page_add_numbered(struct call *c, struct page *p, int64_t place,
		       json_t *item)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRId64, place);
	return page_add(c, p, text, item);
}
