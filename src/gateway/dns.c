#include "gateway/dns.h"

#include "base/reader.h"

#define FLAG_REPLY 0x8000
#define FLAG_OPCODE 0x7800
#define FLAG_RECURSION_DESIRED 0x0100
#define FLAG_RECURSION_AVAILABLE 0x0080

#define TYPE_A 1
#define TYPE_ANY 255
#define CLASS_INTERNET 1
#define POINTER_TO_QUESTION 0xc00c
#define TTL_SECONDS 3600

/* Each label is followed by a dot. A question has nothing to point back at. */
static enum dns_code read_name(struct reader *r, struct buf *text)
{
	enum dns_code code = DNS_OK;
	struct slice label;

	while ((label = rd_str8(r)).len > 0) {
		if (label.len > HOST_LABEL_LEN)
			return DNS_MALFORMED;
		if (slice_has(label, '.'))
			code = DNS_NO_SUCH_NAME;
		buf_put(text, label);
		buf_u8(text, '.');
	}
	return r->bad || text->bad ? DNS_MALFORMED : code;
}

static bool parse_name(struct slice text, struct host *out)
{
	struct err ignored;

	return host_parse(text, out, &ignored) == 0 && !out->is_addr &&
	       !slice_ends(slice_str(out->text), S(".arpa"));
}

static enum dns_code read_question(struct reader *r, struct dns_query *q)
{
	char room[HOST_NAME_LEN + 1];
	struct buf text = buf_over(room, sizeof(room));
	struct slice start = r->rest;
	enum dns_code code = read_name(r, &text);
	uint16_t type = rd_be16(r);
	uint16_t class = rd_be16(r);

	if (r->bad || code == DNS_MALFORMED)
		return DNS_MALFORMED;
	q->question = slice_head(start, start.len - r->rest.len);
	q->wants_address = type == TYPE_A || type == TYPE_ANY;
	if (class != CLASS_INTERNET)
		return DNS_UNSUPPORTED;

	struct reader labels = rd_new(start);
	struct slice first = rd_str8(&labels);

	if (rd_u8(&labels) == 0)
		q->short_name = first;
	return code == DNS_OK && parse_name(buf_slice(&text), &q->name)
		       ? DNS_OK
		       : DNS_NO_SUCH_NAME;
}

bool dns_parse(struct slice message, struct dns_query *out)
{
	struct reader r = rd_new(message);

	*out = (struct dns_query){0};
	out->id = rd_be16(&r);
	out->flags = rd_be16(&r);
	uint16_t nquestions = rd_be16(&r);

	rd_take(&r, 3 * sizeof(uint16_t)); /* other sections are not read */
	if (r.bad || (out->flags & FLAG_REPLY))
		return false;
	if (out->flags & FLAG_OPCODE)
		out->code = DNS_UNSUPPORTED;
	else if (nquestions != 1)
		out->code = DNS_MALFORMED;
	else
		out->code = read_question(&r, out);
	return true;
}

void dns_reply(const struct dns_query *q, uint32_t address, struct buf *out)
{
	unsigned echoed = q->flags & (FLAG_OPCODE | FLAG_RECURSION_DESIRED);
	bool has_answer = q->code == DNS_OK && q->wants_address;

	buf_be16(out, q->id);
	buf_be16(out, (uint16_t)(FLAG_REPLY | FLAG_RECURSION_AVAILABLE |
				 echoed | q->code));
	buf_be16(out, q->question.len > 0);
	buf_be16(out, has_answer);
	buf_be32(out, 0); /* no other sections */
	buf_put(out, q->question);
	if (!has_answer)
		return;
	buf_be16(out, POINTER_TO_QUESTION);
	buf_be16(out, TYPE_A);
	buf_be16(out, CLASS_INTERNET);
	buf_be32(out, TTL_SECONDS);
	buf_be16(out, sizeof(address));
	buf_be32(out, address);
}
