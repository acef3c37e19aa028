#include "keeper/retained.h"

#include "base/mem.h"

#define CHUNK_HEAD_LEN 5 /* u8 stream, then a str32 */
#define BLOCK_MAX (CHUNK_HEAD_LEN + GUEST_CHUNK_MAX)

/* Chunks are packed, or a guest could cost us much with many of one byte. */
struct retained_block {
	TAILQ_ENTRY(retained_block) link;
	uint64_t first, end;
	struct buf chunks;
};

void retained_init(struct retained *r)
{
	*r = (struct retained){.first = 1, .end = 1};
	TAILQ_INIT(&r->blocks);
}

void retained_add(struct retained *r, enum guest_stream stream,
		  struct slice data)
{
	struct retained_block *b = TAILQ_LAST(&r->blocks, retained_blocks);
	size_t len = CHUNK_HEAD_LEN + data.len;

	if (b == NULL || len > BLOCK_MAX - buf_len(&b->chunks)) {
		b = NEW(struct retained_block);
		b->first = r->end;
		b->chunks = buf_new(BLOCK_MAX);
		TAILQ_INSERT_TAIL(&r->blocks, b, link);
	}
	buf_u8(&b->chunks, (uint8_t)stream);
	buf_str32(&b->chunks, data);
	REQUIRE(!b->chunks.bad);
	b->end = ++r->end;
	r->size += len;
}

void retained_trim(struct retained *r, size_t keep)
{
	for (struct retained_block *b = TAILQ_FIRST(&r->blocks), *next;
	     b != NULL; b = next) {
		size_t len = buf_len(&b->chunks);

		if (r->size - len < keep ||
		    (r->cursor != 0 && r->cursor < b->end))
			return;
		next = TAILQ_NEXT(b, link);
		if (r->at == b)
			r->at = NULL;
		r->size -= len;
		r->first = b->end;
		TAILQ_REMOVE(&r->blocks, b, link);
		buf_fini(&b->chunks);
		free(b);
	}
}

void retained_save(const struct retained *r, struct buf *out)
{
	const struct retained_block *b;

	buf_be64(out, r->first);
	buf_be64(out, r->end);
	TAILQ_FOREACH(b, &r->blocks, link)
		buf_put(out, buf_slice(&b->chunks));
}

void retained_restore(struct retained *r, struct reader *in)
{
	uint64_t first = rd_be64(in), end = rd_be64(in);

	in->bad |= first == 0 || first > end || end > INT64_MAX;
	if (!in->bad)
		r->first = r->end = first;
	while (!in->bad && r->end < end) {
		uint8_t stream = rd_u8(in);
		struct slice data = rd_str32(in);

		in->bad |= data.len > GUEST_CHUNK_MAX ||
			   (stream != STREAM_STDOUT && stream != STREAM_STDERR);
		if (!in->bad)
			retained_add(r, stream, data);
	}
}

void retained_seek(struct retained *r, uint64_t seq)
{
	REQUIRE(seq == 0 || (seq >= r->first && seq <= r->end));
	r->cursor = seq;
	r->at = NULL;
}

static void read_chunk(struct retained *r, struct retained_chunk *out)
{
	struct slice chunks = buf_slice(&r->at->chunks);
	struct reader in = rd_new(slice_skip(chunks, r->offset));

	out->stream = rd_u8(&in);
	out->data = rd_str32(&in);
	REQUIRE(!in.bad);
	r->offset = chunks.len - in.rest.len;
}

static void find_cursor(struct retained *r)
{
	struct retained_chunk skipped;

	if (r->at == NULL)
		r->at = TAILQ_FIRST(&r->blocks);
	while (r->cursor >= r->at->end)
		r->at = TAILQ_NEXT(r->at, link);
	r->offset = 0;
	for (uint64_t seq = r->at->first; seq < r->cursor; seq++)
		read_chunk(r, &skipped);
}

bool retained_next(struct retained *r, struct retained_chunk *out)
{
	if (r->cursor == 0 || r->cursor == r->end)
		return false;
	if (r->at == NULL || r->cursor >= r->at->end)
		find_cursor(r);
	read_chunk(r, out);
	out->seq = r->cursor++;
	return true;
}
