/* The JSON is read here, since a library would leave copies of it behind. */
#include "crypto/aws_key.h"

#include "base/reader.h"
#include "base/text.h"

#define ID_LEN_MAX 256

static bool skips(struct reader *r, uint8_t c)
{
	r->rest = slice_trim(r->rest);
	return rd_more(r) && r->rest.ptr[0] == c && rd_u8(r) == c;
}

static void expect(struct reader *r, uint8_t c)
{
	r->bad |= !skips(r, c);
}

/* After a backslash. What cannot be part of a key becomes a space. */
static uint8_t read_escape(struct reader *r)
{
	uint8_t c = rd_u8(r);
	unsigned code = 0;

	if (c != 'u')
		return slice_has(S("\"\\/"), c) ? c : ' ';
	for (int i = 0; i < 4; i++) {
		int digit = text_hex_digit(rd_u8(r));

		r->bad |= digit < 0;
		code = code << 4 | (digit & 0xf);
	}
	return code <= '~' ? (uint8_t)code : ' ';
}

/* After the opening quote. The result stays in `room`. */
static struct slice read_string(struct reader *r, struct buf *room)
{
	size_t start = buf_len(room);

	for (uint8_t c; (c = rd_u8(r)) != '"' && !r->bad;)
		buf_u8(room, c == '\\' ? read_escape(r) : c);
	return slice_skip(buf_slice(room), start);
}

/* A number, null and the like count as empty. */
static struct slice read_value(struct reader *r, struct buf *room)
{
	size_t len = 0;

	if (skips(r, '"'))
		return read_string(r, room);
	while (len < r->rest.len && ascii_is_alnum(r->rest.ptr[len]))
		len++;
	r->bad |= rd_take(r, len).len == 0;
	return S("");
}

static struct slice *member_of(struct aws_key *k, struct slice name)
{
	if (slice_eq(name, S("AccessKeyId")))
		return &k->id;
	if (slice_eq(name, S("SecretAccessKey")))
		return &k->secret;
	if (slice_eq(name, S("SessionToken")))
		return &k->token;
	return slice_eq(name, S("Expiration")) ? &k->expiration : NULL;
}

static bool read_object(struct slice text, struct aws_key *k)
{
	struct buf room =
		buf_over(arena_alloc(&k->arena, text.len, 1), text.len);
	struct reader r = rd_new(text);

	expect(&r, '{');
	do {
		expect(&r, '"');
		struct slice *member = member_of(k, read_string(&r, &room));

		expect(&r, ':');
		struct slice value = read_value(&r, &room);

		if (member != NULL) {
			r.bad |= member->len > 0;
			*member = value;
		}
	} while (skips(&r, ','));
	expect(&r, '}');
	return rd_done(&r);
}

static bool is_printable(struct slice s)
{
	for (size_t i = 0; i < s.len; i++)
		if (s.ptr[i] <= ' ' || s.ptr[i] > '~')
			return false;
	return true;
}

int aws_key_parse(struct slice value, struct aws_key *out, struct err *e)
{
	*out = (struct aws_key){0};
	value = slice_trim(value);
	if (!slice_starts(value, S("{"))) {
		out->token = arena_copy(&out->arena, value);
		out->id = slice_cut(&out->token, ':');
		out->secret = slice_cut(&out->token, ':');
	} else if (!read_object(value, out)) {
		return err_set(e, ERR_INVALID, "it is not a flat JSON object");
	}
	if (out->id.len == 0 || out->secret.len == 0)
		return err_set(
			e, ERR_INVALID,
			"it is neither ID:SECRET[:TOKEN] nor JSON with AccessKeyId and SecretAccessKey");
	if (!is_printable(out->id) || !is_printable(out->secret) ||
	    !is_printable(out->token) || !is_printable(out->expiration))
		return err_set(e, ERR_INVALID,
			       "a part of it has a space, or is not ASCII");
	if (out->id.len > ID_LEN_MAX || slice_has(out->id, '/') ||
	    slice_has(out->id, ','))
		return err_set(e, ERR_INVALID,
			       "its key ID is too long, or has a / or a comma");
	return 0;
}

void aws_key_fini(struct aws_key *k)
{
	arena_fini(&k->arena);
	*k = (struct aws_key){0};
}
