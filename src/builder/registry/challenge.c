#include "builder/registry/challenge.h"

#include "base/buf.h"

static bool is_one_of(uint8_t c, const char *set)
{
	return slice_has(slice_str(set), c);
}

static void skip(struct slice *rest, const char *set)
{
	while (rest->len > 0 && is_one_of(rest->ptr[0], set))
		*rest = slice_skip(*rest, 1);
}

static struct slice take_until(struct slice *rest, const char *set)
{
	size_t n = 0;

	while (n < rest->len && !is_one_of(rest->ptr[n], set))
		n++;
	struct slice taken = slice_head(*rest, n);
	*rest = slice_skip(*rest, n);
	return taken;
}

static void take_value(struct slice *rest, struct buf *out)
{
	if (!slice_starts(*rest, S("\""))) {
		buf_put(out, take_until(rest, ", \t"));
		return;
	}
	*rest = slice_skip(*rest, 1);
	for (;;) {
		buf_put(out, take_until(rest, "\"\\"));
		if (!slice_starts(*rest, S("\\")))
			break;
		buf_put(out, slice_head(slice_skip(*rest, 1), 1));
		*rest = slice_skip(*rest, 2);
	}
	*rest = slice_skip(*rest, 1);
}

static void keep(const struct buf *value, char *out, size_t size)
{
	if (value->bad || !slice_to_str(buf_slice(value), out, size))
		out[0] = '\0';
}

void challenge_read(struct slice field, struct challenge *c)
{
	bool in_bearer = false;

	for (skip(&field, ", \t"); field.len > 0; skip(&field, ", \t")) {
		struct slice word = take_until(&field, "=, \t");
		char room[sizeof(c->realm)];
		struct buf value = buf_over(room, sizeof(room));

		skip(&field, " \t");
		if (!slice_starts(field, S("="))) {
			in_bearer = slice_eq_nocase(word, S("Bearer"));
			if (in_bearer)
				*c = (struct challenge){CHALLENGE_BEARER};
			else if (slice_eq_nocase(word, S("Basic")) &&
				 c->scheme == CHALLENGE_NONE)
				c->scheme = CHALLENGE_BASIC;
			continue;
		}
		skip(&field, "= \t");
		take_value(&field, &value);
		if (in_bearer && slice_eq_nocase(word, S("realm")))
			keep(&value, c->realm, sizeof(c->realm));
		if (in_bearer && slice_eq_nocase(word, S("service")))
			keep(&value, c->service, sizeof(c->service));
	}
}
