#include "snapshot/chunk.h"

#include "base/mem.h"
#include "base/text.h"

#define PACKED_MAX (CHUNK_BYTES + 64 * KIB)

struct chunk_name chunk_name_of(const struct address *a)
{
	struct chunk_name name = {""};
	struct buf out = buf_over(name.text, sizeof(name.text));

	text_hex(&out, slice_of(a->bytes, ADDRESS_LEN));
	return name;
}

bool chunk_name_parse(const char *name, struct address *out)
{
	struct reader r = rd_new(slice_str(name));

	for (size_t i = 0; i < ADDRESS_LEN; i++) {
		int high = text_hex_digit(rd_u8(&r));
		int low = text_hex_digit(rd_u8(&r));

		out->bytes[i] = (uint8_t)(high * 16 + low);
	}
	return strcmp(chunk_name_of(out).text, name) == 0;
}

int chunk_hold(struct depot *d, const struct address *a, enum blob_hold how,
	       struct err *e)
{
	return depot_hold(d, BLOB_CHUNKS, chunk_name_of(a).text, how, e);
}

int chunk_hold_as_new(struct depot *d, const struct address *a,
		      enum blob_hold how, struct err *e)
{
	AUTO(freep) char *name = xasprintf("new-%s", chunk_name_of(a).text);

	return depot_hold(d, BLOB_CHUNKS, name, how, e);
}

struct chunk *chunk_new(void)
{
	struct chunk *c = NEW(struct chunk);

	c->data = buf_new(CHUNK_BYTES);
	c->packed = buf_new(PACKED_MAX);
	return c;
}

void chunk_freep(struct chunk **c)
{
	if (*c == NULL)
		return;
	buf_fini(&(*c)->data);
	buf_fini(&(*c)->packed);
	free(TAKE(*c));
}

void chunk_clear(struct chunk *c)
{
	c->count = 0;
	buf_clear(&c->data);
}

bool chunk_has_room(const struct chunk *c)
{
	return c->count < CHUNK_PIECES &&
	       buf_len(&c->data) + PIECE_MAX <= CHUNK_BYTES;
}

void chunk_add(struct chunk *c, const struct address *a, struct slice piece)
{
	buf_put(&c->data, piece);
	REQUIRE(c->count < CHUNK_PIECES && piece.len <= PIECE_MAX &&
		!c->data.bad);
	c->pieces[c->count++] = *a;
	c->starts[c->count] = (uint32_t)buf_len(&c->data);
}

struct address chunk_address(struct depot *d, const struct chunk *c)
{
	struct address a;

	mac_compute(d->chunk_mac, slice_of(c->pieces, c->count * ADDRESS_LEN),
		    a.bytes, ADDRESS_LEN);
	return a;
}

bool chunk_has_piece(const struct chunk *c, size_t piece)
{
	return piece < c->count && c->starts[piece + 1] > c->starts[piece];
}

size_t chunk_kept(const struct chunk *c)
{
	size_t kept = 0;

	for (size_t i = 0; i < c->count; i++)
		kept += chunk_has_piece(c, i);
	return kept;
}

struct slice chunk_span(const struct chunk *c, size_t first, size_t count)
{
	if (count == 0)
		return S("");
	for (size_t i = 0; i < count; i++)
		if (!chunk_has_piece(c, first + i))
			return S("");
	return slice_skip(
		slice_head(buf_slice(&c->data), c->starts[first + count]),
		c->starts[first]);
}

int chunk_put(struct depot *d, const struct address *a, struct chunk *c,
	      uint64_t *stored, struct err *e)
{
	buf_clear(&c->packed);
	buf_be16(&c->packed, (uint16_t)c->count);
	for (size_t i = 0; i < c->count; i++) {
		buf_be16(&c->packed,
			 (uint16_t)(c->starts[i + 1] - c->starts[i]));
		if (chunk_has_piece(c, i))
			buf_put(&c->packed,
				slice_of(&c->pieces[i], ADDRESS_LEN));
	}
	REQUIRE(depot_compress(d, buf_slice(&c->data), &c->packed));
	return depot_put(d, BLOB_CHUNKS, chunk_name_of(a).text,
			 (uint16_t)chunk_kept(c), buf_slice(&c->packed), stored,
			 e);
}

bool chunk_unpack(struct depot *d, struct chunk *c, bool with_data)
{
	struct reader r = rd_new(buf_slice(&c->packed));
	size_t count = rd_be16(&r);

	chunk_clear(c);
	if (r.bad || count > CHUNK_PIECES)
		return false;
	for (size_t i = 0; i < count; i++) {
		uint16_t len = rd_be16(&r);
		struct slice address = rd_take(&r, len > 0 ? ADDRESS_LEN : 0);

		if (r.bad || len > PIECE_MAX)
			return false;
		c->pieces[i] = (struct address){0};
		if (len > 0)
			memcpy(&c->pieces[i], address.ptr, ADDRESS_LEN);
		c->starts[i + 1] = c->starts[i] + len;
	}
	if (with_data && (!depot_expand(d, r.rest, &c->data) ||
			  buf_len(&c->data) != c->starts[count]))
		return false;
	c->count = count;
	return true;
}

int chunk_get(struct depot *d, const struct address *a, bool with_data,
	      struct chunk *c, struct err *e)
{
	struct chunk_name name = chunk_name_of(a);

	if (depot_get(d, BLOB_CHUNKS, name.text, &c->packed, e) < 0)
		return e->code != ERR_NOT_FOUND
			       ? -1
			       : err_set(e, ERR_INVALID, "chunk %s is missing",
					 name.text);
	if (!chunk_unpack(d, c, with_data))
		return err_set(e, ERR_INVALID, "chunk %s is malformed",
			       name.text);
	return 0;
}
