#include "audit/record.h"

/* Added to the kind of a record that ends with its stand-ins. */
#define HAS_STAND_INS 0x80

static void put_text(struct buf *out, struct slice s)
{
	buf_str16(out, slice_head(s, AUDIT_TEXT_MAX));
}

static struct slice take_text(struct reader *in)
{
	struct slice s = rd_str16(in);

	in->bad |= s.len > AUDIT_TEXT_MAX;
	return s;
}

void audit_encode(struct buf *out, const struct audit_record *r)
{
	buf_u8(out,
	       (uint8_t)(r->kind | (r->stand_ins.len > 0 ? HAS_STAND_INS : 0)));
	buf_u8(out, (uint8_t)r->verdict);
	buf_be64(out, r->time_ms);
	buf_be32(out, r->duration_ms);
	buf_be16(out, r->port);
	buf_be16(out, r->status);
	buf_be64(out, r->bytes_sent);
	buf_be64(out, r->bytes_received);
	buf_be32(out, r->scrubbed);
	put_text(out, r->host);
	put_text(out, r->address);
	put_text(out, r->method);
	put_text(out, r->path);
	put_text(out, r->rule);
	put_text(out, r->credential_rule);
	put_text(out, r->secret);
	put_text(out, r->near_miss);
	put_text(out, r->reason);
	put_text(out, r->remedy);
	if (r->stand_ins.len > 0)
		put_text(out, r->stand_ins);
}

bool audit_decode(struct reader *in, struct audit_record *out)
{
	uint8_t first = rd_u8(in), kind = first & (HAS_STAND_INS - 1);
	uint8_t verdict = rd_u8(in);

	in->bad |=
		kind < AUDIT_DNS || kind > AUDIT_SMTP || kind == AUDIT_ACTION;
	in->bad |= verdict < AUDIT_ALLOW || verdict > AUDIT_ERROR;
	out->seq = 0;
	out->kind = (enum audit_kind)kind;
	out->verdict = (enum audit_verdict)verdict;
	out->time_ms = rd_be64(in);
	out->duration_ms = rd_be32(in);
	out->port = rd_be16(in);
	out->status = rd_be16(in);
	out->bytes_sent = rd_be64(in);
	out->bytes_received = rd_be64(in);
	out->scrubbed = rd_be32(in);
	out->host = take_text(in);
	out->address = take_text(in);
	out->method = take_text(in);
	out->path = take_text(in);
	out->action = S("");
	out->rule = take_text(in);
	out->credential_rule = take_text(in);
	out->secret = take_text(in);
	out->near_miss = take_text(in);
	out->reason = take_text(in);
	out->remedy = take_text(in);
	out->stand_ins = first != kind ? take_text(in) : S("");
	in->bad |= first != kind && out->stand_ins.len == 0;
	return !in->bad;
}
