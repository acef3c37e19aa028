#include "wire/provider.h"

void provider_request_write(const struct provider_request *r, struct buf *out)
{
	buf_str16(out, r->source);
	buf_str16(out, r->login);
	buf_str32(out, r->settings);
	buf_be32(out, r->limit_ms);
}

int provider_request_read(struct reader *in, struct provider_request *out,
			  struct err *e)
{
	out->source = rd_str16(in);
	out->login = rd_str16(in);
	out->settings = rd_str32(in);
	out->limit_ms = rd_be32(in);
	if (out->limit_ms == 0 || out->limit_ms > PROVIDER_MS)
		out->limit_ms = PROVIDER_MS;
	if (!rd_done(in))
		return err_set(e, ERR_INVALID,
			       "the request to the provider is malformed");
	return 0;
}

void provider_answer_write(const struct provider_answer *a, struct buf *out)
{
	buf_str16(out, a->value);
	buf_be64(out, a->expires_ms);
	buf_str16(out, a->refresh_token);
	buf_u8(out, (uint8_t)a->error.code);
	buf_str16(out, slice_str(a->error.text));
}

int provider_answer_read(struct reader *in, struct provider_answer *out,
			 struct err *e)
{
	*out = (struct provider_answer){0};
	out->value = rd_str16(in);
	out->expires_ms = rd_be64(in);
	out->refresh_token = rd_str16(in);
	uint8_t code = rd_u8(in);
	struct slice text = rd_str16(in);

	if (!rd_done(in) || out->value.len > PROVIDER_VALUE_MAX ||
	    out->expires_ms > INT64_MAX || code > ERR_UNAVAILABLE ||
	    text.len >= sizeof(out->error.text) ||
	    (out->value.len == 0) == (text.len == 0))
		return err_set(e, ERR_FAILED,
			       "the provider's answer is malformed");
	out->error.code = code;
	for (size_t i = 0; i < text.len; i++) {
		uint8_t c = text.ptr[i];

		out->error.text[i] = (char)(c >= ' ' && c <= '~' ? c : '?');
	}
	return 0;
}
