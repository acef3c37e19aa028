#include "keeper/record.h"

#define MAGIC "airlock record"

void record_encode(const struct record *r, struct buf *out)
{
	buf_str8(out, S(MAGIC));
	buf_be32(out, RECORD_VERSION);
	buf_u8(out, r->full);
	buf_str8(out, slice_str(r->runtime));
	buf_str8(out, slice_str(r->digest));
	buf_str8(out, slice_str(r->ca_id));
	buf_str32(out, r->names);
	buf_str32(out, r->processes);
	buf_str32(out, r->sessions);
}

static void get_text(struct reader *in, char *out, size_t size)
{
	if (!slice_to_str(rd_str8(in), out, size))
		in->bad = true;
}

int record_decode(struct slice bytes, struct record *out, struct err *e)
{
	struct reader in = rd_new(bytes);
	bool is_record = slice_eq(rd_str8(&in), S(MAGIC));
	uint32_t version = rd_be32(&in);

	if (is_record && version > RECORD_VERSION)
		return err_set(
			e, ERR_INVALID,
			"its record is of version %u, and this airlock reads up to %u; upgrade it",
			version, RECORD_VERSION);
	out->full = rd_u8(&in);
	get_text(&in, out->runtime, sizeof(out->runtime));
	get_text(&in, out->digest, sizeof(out->digest));
	get_text(&in, out->ca_id, sizeof(out->ca_id));
	out->names = rd_str32(&in);
	out->processes = rd_str32(&in);
	out->sessions = rd_str32(&in);
	if (!is_record || version == 0 || !rd_done(&in))
		return err_set(e, ERR_INVALID, "its record is malformed");
	return 0;
}
