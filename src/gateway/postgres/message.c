#include "gateway/postgres/message.h"

int pg_take_message(struct slice *in, size_t max, struct pg_message *out)
{
	struct reader r = rd_new(*in);

	out->type = rd_u8(&r);

	uint32_t len = rd_be32(&r);

	if (r.bad)
		return 0;
	if (len < PG_LENGTH_LEN || len - PG_LENGTH_LEN > max)
		return -1;
	out->body = rd_take(&r, len - PG_LENGTH_LEN);
	if (r.bad)
		return 0;
	*in = r.rest;
	return 1;
}

struct slice pg_take_string(struct reader *r)
{
	struct slice s = rd_take(r, slice_find(r->rest, '\0'));

	rd_u8(r);
	return s;
}

struct slice pg_sqlstate(struct slice error)
{
	struct reader r = rd_new(error);

	while (rd_more(&r)) {
		uint8_t field = rd_u8(&r);
		struct slice code = pg_take_string(&r);
		size_t n = 0;

		while (n < code.len && ascii_is_alnum(code.ptr[n]))
			n++;
		if (field == 'C' && n == code.len && n == PG_SQLSTATE_LEN)
			return code;
	}
	return S("");
}

void pg_put_head(struct buf *out, uint8_t type, size_t body_len)
{
	buf_u8(out, type);
	buf_be32(out, (uint32_t)(PG_LENGTH_LEN + body_len));
}

void pg_put_message(struct buf *out, uint8_t type, struct slice body)
{
	pg_put_head(out, type, body.len);
	buf_put(out, body);
}

void pg_put_string(struct buf *out, struct slice s)
{
	buf_put(out, s);
	buf_u8(out, '\0');
}

static void put_field(struct buf *out, const char *opening, const char *text)
{
	buf_str(out, opening);
	pg_put_string(out, slice_str(text));
}

void pg_put_report(struct buf *out, enum pg_type type, const char *sqlstate,
		   const char *text, const char *hint)
{
	AUTO(buf_fini) struct buf body = buf_new(out->cap);
	const char *severity = type == PG_ERROR ? "FATAL" : "NOTICE";

	put_field(&body, "S", severity);
	put_field(&body, "V", severity);
	put_field(&body, "C", sqlstate);
	put_field(&body, "Mairlock: ", text);
	if (hint[0] != '\0')
		put_field(&body, "H", hint);
	buf_u8(&body, '\0');
	pg_put_message(out, (uint8_t)type, buf_slice(&body));
	out->bad |= body.bad;
}
