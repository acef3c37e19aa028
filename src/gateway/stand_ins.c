#include "gateway/stand_ins.h"

#include "audit/record.h"
#include "audit/stand_in.h"
#include "base/text.h"
#include "policy/stand_in.h"

/* Anything longer beside a stand-in may be a real key. */
#define SCHEME_MAX 20
#define USER_MAX 64
#define BASIC_MAX 512

struct sighting {
	struct slice before, secret, after;
};

static bool sight(struct slice text, struct sighting *out)
{
	const struct slice mark = S(STAND_IN_PREFIX);
	const uint8_t *at = text.len > mark.len ? memmem(text.ptr, text.len,
							 mark.ptr, mark.len)
						: NULL;
	size_t len = 0;

	if (at == NULL)
		return false;
	out->before = slice_head(text, (size_t)(at - text.ptr));
	text = slice_skip(text, out->before.len + mark.len);
	while (len < text.len && (ascii_is_alnum(text.ptr[len]) ||
				  slice_has(S("-_."), text.ptr[len])))
		len++;
	out->secret = slice_head(text, len);
	out->after = slice_skip(text, len);
	return true;
}

static bool is_scheme(struct slice s)
{
	for (size_t i = 0; i < s.len; i++)
		if (!ascii_is_alnum(s.ptr[i]) &&
		    !slice_has(S(" -_=\""), s.ptr[i]))
			return false;
	return s.len <= SCHEME_MAX;
}

static void note_basic(struct buf *list, const struct http_field *f, bool tls)
{
	uint8_t room[BASIC_MAX];
	struct buf pair = buf_over(room, sizeof(room));
	struct sighting s;

	if (!text_unbase64(&pair, slice_skip(f->value, strlen("Basic "))) ||
	    !sight(buf_slice(&pair), &s))
		return;

	struct carriage c = {s.secret, CARRIED_OTHER, f->name};
	struct slice user = slice_head(s.before, slice_find(s.before, ':'));

	if (tls && s.after.len == 0 && user.len + 1 == s.before.len &&
	    user.len <= USER_MAX) {
		c.way = CARRIED_BASIC;
		c.detail = user;
	}
	carriage_put(list, &c);
}

static void note_field(struct buf *list, const struct http_field *f, bool tls)
{
	char room[CARRIAGE_PART_MAX];
	struct sighting s;

	if (!sight(f->value, &s)) {
		if (slice_starts_nocase(f->value, S("Basic ")))
			note_basic(list, f, tls);
		return;
	}

	struct buf format = buf_over(room, sizeof(room));
	struct carriage c = {s.secret, CARRIED_OTHER, f->name};

	if (tls && is_scheme(s.before) &&
	    (s.after.len == 0 || slice_eq(s.after, S("\"")))) {
		buf_printf(&format, "%.*s{secret}%.*s", SLICE_FMT(s.before),
			   SLICE_FMT(s.after));
		c.way = CARRIED_HEADER;
		c.detail = buf_slice(&format);
	}
	carriage_put(list, &c);
}

static void note_target(struct buf *list, struct slice query, bool tls)
{
	struct sighting s;

	if (sight(slice_cut(&query, '?'), &s))
		carriage_put(list, &(struct carriage){s.secret, CARRIED_OTHER,
						      S("path")});
	while (query.len > 0) {
		struct slice value = slice_cut(&query, '&');
		struct slice name = slice_cut(&value, '=');

		if (!sight(value, &s))
			continue;
		bool alone = tls && s.before.len == 0 && s.after.len == 0;

		carriage_put(list, &(struct carriage){s.secret,
						      alone ? CARRIED_QUERY
							    : CARRIED_OTHER,
						      name});
	}
}

struct slice stand_ins_find(struct http_msg *head, bool tls)
{
	char room[AUDIT_TEXT_MAX];
	struct buf list = buf_over(room, sizeof(room));

	for (size_t i = 0; i < head->nfields; i++)
		note_field(&list, &head->fields[i], tls);
	note_target(&list, head->target, tls);
	return buf_len(&list) > 0 ? arena_copy(&head->arena, buf_slice(&list))
				  : S("");
}
