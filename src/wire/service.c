#include "wire/service.h"

void record_put(struct buf *out, enum record_type type, struct slice body)
{
	REQUIRE(body.len <= RECORD_BODY_MAX);
	buf_u8(out, (uint8_t)type);
	buf_str32(out, body);
}

/* Tops what is held up to len bytes, and tells whether they have all come. */
static bool gather(struct buf *held, struct slice *in, size_t len)
{
	if (buf_len(held) < len) {
		struct slice piece = slice_head(*in, len - buf_len(held));

		buf_put(held, piece);
		*in = slice_skip(*in, piece.len);
	}
	return buf_len(held) >= len;
}

int record_read(struct record_reader *r, struct slice *in, struct record *out,
		struct err *e)
{
	if (TAKE_LEAVING(r->delivered, false))
		buf_clear(&r->held);
	r->held.cap = RECORD_HEAD_LEN + RECORD_BODY_MAX;
	if (!gather(&r->held, in, RECORD_HEAD_LEN))
		return 0;

	struct reader head = rd_new(buf_slice(&r->held));
	out->type = rd_u8(&head);
	size_t len = rd_be32(&head);
	if (len > RECORD_BODY_MAX)
		return err_set(e, ERR_LIMIT, "a record is too long");
	if (!gather(&r->held, in, RECORD_HEAD_LEN + len))
		return 0;
	out->body = rd_new(slice_skip(buf_slice(&r->held), RECORD_HEAD_LEN));
	r->delivered = true;
	return 1;
}

void record_reader_fini(struct record_reader *r)
{
	buf_fini(&r->held);
}

void file_entry_put(struct buf *out, const struct file_entry *f)
{
	buf_str16(out, f->path);
	buf_str16(out, f->link_target);
	buf_be32(out, f->mode);
	buf_be32(out, f->uid);
	buf_be32(out, f->gid);
	buf_be32(out, f->links);
	buf_be64(out, f->size);
	buf_be64(out, f->modified_ms);
}

struct file_entry file_entry_get(struct reader *r)
{
	struct file_entry f;

	f.path = rd_str16(r);
	f.link_target = rd_str16(r);
	f.mode = rd_be32(r);
	f.uid = rd_be32(r);
	f.gid = rd_be32(r);
	f.links = rd_be32(r);
	f.size = rd_be64(r);
	f.modified_ms = rd_be64(r);
	r->bad |= f.size > INT64_MAX;
	return f;
}

void file_details_put(struct buf *out, const struct file_details *d)
{
	file_entry_put(out, &d->entry);
	buf_be32(out, d->target_mode);
	buf_str8(out, d->owner);
	buf_str8(out, d->group);
	buf_str16(out, d->metadata);
}

struct file_details file_details_get(struct reader *r)
{
	struct file_details d;

	d.entry = file_entry_get(r);
	d.target_mode = rd_be32(r);
	d.owner = rd_str8(r);
	d.group = rd_str8(r);
	d.metadata = rd_str16(r);
	r->bad |= d.entry.path.len > PATH_MAX ||
		  d.entry.link_target.len > PATH_MAX;
	return d;
}

void journal_state_put(struct buf *out, const struct journal_state *j)
{
	buf_u8(out, j->enabled);
	buf_u8(out, j->overflowed);
	buf_be64(out, j->observed_ms);
	buf_be64(out, j->retained_ms);
	buf_be64(out, j->seq);
}

struct journal_state journal_state_get(struct reader *r)
{
	struct journal_state j;

	j.enabled = rd_u8(r) != 0;
	j.overflowed = rd_u8(r) != 0;
	j.observed_ms = rd_be64(r);
	j.retained_ms = rd_be64(r);
	j.seq = rd_be64(r);
	return j;
}

void file_change_put(struct buf *out, const struct file_change *c)
{
	buf_str16(out, c->path);
	buf_str16(out, c->root);
	buf_be64(out, c->at_ms);
	buf_u8(out, c->kinds);
}

struct file_change file_change_get(struct reader *r)
{
	struct file_change c;

	c.path = rd_str16(r);
	c.root = rd_str16(r);
	c.at_ms = rd_be64(r);
	c.kinds = rd_u8(r);
	return c;
}
