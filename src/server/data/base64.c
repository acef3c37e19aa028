#include "server/data/base64.h"

#include <inttypes.h>
#include <openssl/evp.h>

#define DIGITS                                                                 \
	"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

void base64_put(struct buf *out, struct slice bytes)
{
	uint8_t *room = buf_reserve(out, (bytes.len + 2) / 3 * 4 + 1);

	if (room != NULL)
		buf_commit(out, (size_t)EVP_EncodeBlock(room, bytes.ptr,
							(int)bytes.len));
}

static size_t padding(struct slice text)
{
	return slice_ends(text, S("==")) ? 2 : slice_ends(text, S("=")) ? 1 : 0;
}

size_t base64_size(struct slice text)
{
	return text.len / 4 * 3 - padding(text);
}

void base64_get(struct buf *out, struct slice text)
{
	uint8_t *room =
		text.len > 0 ? buf_reserve(out, text.len / 4 * 3) : NULL;

	if (room == NULL)
		return;
	REQUIRE(EVP_DecodeBlock(room, text.ptr, (int)text.len) >= 0);
	buf_commit(out, base64_size(text));
}

int field_base64(struct call *c, const struct field *f, struct slice *out)
{
	const char *text = "";

	if (field_string(c, FIELD(f->name, f->required, .in = f->in), &text) <
	    0)
		return -1;
	*out = slice_str(text);
	if (out->len % 4 != 0 ||
	    strspn(text, DIGITS) + padding(*out) != out->len)
		return call_fail_field(
			c, API_INVALID, f->name,
			"%s must be standard base64, with its padding",
			f->name);
	if (f->max != 0 && base64_size(*out) > (size_t)f->max)
		return call_fail_field(c, API_INVALID, f->name,
				       "%s must hold at most %" PRId64 " bytes",
				       f->name, f->max);
	return 0;
}
