/* The format is in QEMU's docs/devel/migration, and its migration/ram.c. */
#include "runtime/vm/migration.h"

#include "base/reader.h"

#define MAGIC "QEVM\0\0\0\3"

enum {
	SECTION_START = 0x01,
	SECTION_PART = 0x02,
	SECTION_END = 0x03,
	SECTION_FULL = 0x04,
	SECTION_CONFIGURATION = 0x07,
	SECTION_COMMAND = 0x08,
	SECTION_FOOTER = 0x7e,
};

/* In the low bits of a page's offset. */
enum {
	RAM_ZERO = 0x002,
	RAM_SIZES = 0x004,
	RAM_PAGE = 0x008,
	RAM_END = 0x010,
	RAM_SAME_BLOCK = 0x020,
	RAM_FLUSH = 0x200,
};

/* What becomes of an item. Nothing does, if its reader has gone bad. */
enum {
	KEPT,
	TAKEN_OUT,
};

static int unknown(struct err *e)
{
	return err_set(e, ERR_INVALID,
		       "its state is not in a form that airlock knows");
}

static int take_header(struct migration *m, struct reader *r, struct err *e)
{
	struct slice magic = rd_take(r, sizeof(MAGIC) - 1);

	if (r->bad)
		return KEPT;
	m->at = MIGRATION_SECTIONS;
	return slice_eq(magic, S(MAGIC)) ? KEPT : unknown(e);
}

/* Of the sections that come in parts, our machine has only its memory. */
static int take_section(struct migration *m, struct reader *r, struct err *e)
{
	__auto_type next = m->at;
	bool known = true;

	switch (rd_u8(r)) {
	case SECTION_CONFIGURATION:
		rd_str32(r);
		break;
	case SECTION_COMMAND:
		rd_be16(r);
		rd_str16(r);
		break;
	case SECTION_START:
		rd_be32(r);
		known = slice_eq(rd_str8(r), S("ram"));
		rd_be64(r); /* its instance and version */
		next = MIGRATION_PAGES;
		break;
	case SECTION_PART:
	case SECTION_END:
		rd_be32(r);
		next = MIGRATION_PAGES;
		break;
	case SECTION_FOOTER:
		rd_be32(r);
		break;
	case SECTION_FULL:
		next = MIGRATION_DEVICES;
		break;
	default:
		known = false;
	}
	if (r->bad)
		return KEPT;
	m->at = next;
	return known ? KEPT : unknown(e);
}

static int take_sizes(struct migration *m, struct reader *r, uint64_t total,
		      struct err *e)
{
	bool has_ram = false;

	while (total > 0 && !r->bad) {
		struct slice name = rd_str8(r);
		uint64_t size = rd_be64(r);

		if (size > total)
			return unknown(e);
		total -= size;
		if (slice_eq(name, S(MIGRATION_RAM)))
			has_ram = size == m->ram_bytes;
	}
	if (r->bad)
		return KEPT;
	m->has_ram = has_ram;
	return has_ram ? KEPT : unknown(e);
}

static int take_page(struct migration *m, struct reader *r, uint64_t offset,
		     unsigned flags, struct err *e)
{
	static const uint8_t zeroes[MIGRATION_PAGE];
	bool in_ram = flags & RAM_SAME_BLOCK
			      ? m->in_ram
			      : slice_eq(rd_str8(r), S(MIGRATION_RAM));
	struct slice page = rd_take(r, flags & RAM_ZERO ? 1 : MIGRATION_PAGE);

	if (r->bad)
		return KEPT;
	m->in_ram = in_ram;
	if (!in_ram)
		return KEPT;
	if (offset >= m->ram_bytes || (flags & RAM_ZERO && page.ptr[0] != 0))
		return unknown(e);
	if (flags & RAM_ZERO) {
		/* It matters only if the page may have come before. */
		if (offset >= m->high)
			return TAKEN_OUT;
		page = slice_of(zeroes, sizeof(zeroes));
	}
	m->high = MAX(m->high, offset + MIGRATION_PAGE);
	return m->on_page(m, offset, page, e) < 0 ? -1 : TAKEN_OUT;
}

static int take_record(struct migration *m, struct reader *r, struct err *e)
{
	uint64_t word = rd_be64(r);
	unsigned flags = (unsigned)(word % MIGRATION_PAGE);

	if (r->bad)
		return KEPT;
	switch (flags & ~(unsigned)RAM_SAME_BLOCK) {
	case RAM_ZERO:
	case RAM_PAGE:
		return take_page(m, r, word - flags, flags, e);
	case RAM_SIZES:
		return take_sizes(m, r, word - flags, e);
	case RAM_END:
		m->at = MIGRATION_SECTIONS;
		return KEPT;
	case RAM_FLUSH:
		return KEPT;
	default:
		return unknown(e);
	}
}

static int take_item(struct migration *m, struct reader *r, struct err *e)
{
	switch (m->at) {
	case MIGRATION_HEADER:
		return take_header(m, r, e);
	case MIGRATION_SECTIONS:
		return take_section(m, r, e);
	case MIGRATION_PAGES:
		return take_record(m, r, e);
	default:
		rd_rest(r);
		return KEPT;
	}
}

int migration_take(struct migration *m, struct buf *in, struct err *e)
{
	while (buf_len(in) > 0) {
		struct slice all = buf_slice(in);
		struct reader r = rd_new(all);
		int fate = take_item(m, &r, e);

		if (fate < 0)
			return -1;
		if (r.bad)
			return all.len < MIGRATION_ITEM_MAX ? 0 : unknown(e);

		struct slice item = slice_head(all, all.len - r.rest.len);
		if (fate == KEPT)
			buf_put(m->rest, item);
		if (m->rest->bad)
			return err_set(e, ERR_LIMIT, "its state is too large");
		buf_consume(in, item.len);
	}
	return 0;
}

bool migration_is_whole(const struct migration *m)
{
	return m->has_ram && m->at == MIGRATION_DEVICES;
}
