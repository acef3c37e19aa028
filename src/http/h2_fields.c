#include "http/h2_fields.h"

#include "base/buf.h"

#define FIELD_OVERHEAD 4 /* ": " and CR LF, so both versions count alike */
#define DERIVED_FIELDS_MAX 6
#define DIGITS_MAX 20

/* nghttp2 has checked which pseudo-fields come, where, and how often. */
static int add_pseudo(struct http_msg *m, struct slice name, struct slice value,
		      struct err *e)
{
	uint64_t status = 0;

	if (slice_eq(name, S(":method")))
		m->method = value;
	else if (slice_eq(name, S(":scheme")))
		m->scheme = value;
	else if (slice_eq(name, S(":authority")))
		m->authority = value;
	else if (slice_eq(name, S(":path")))
		m->target = value;
	else if (slice_eq(name, S(":status")) &&
		 slice_to_u64(value, 999, &status) && status >= 100)
		m->status = (uint16_t)status;
	else
		return err_set(e, ERR_INVALID, "a pseudo-field is malformed");
	return 0;
}

/* RFC 9113, 8.2.3: HTTP/1.1 wants a client's cookies in one field. */
static void join_cookies(struct http_msg *m)
{
	const struct http_field *f = NULL;
	size_t len = 0, n = 0;

	for (; (f = http_next(m, S("cookie"), f)); n++)
		len += f->value.len + 2;
	if (n < 2)
		return;
	struct buf all = buf_over(arena_alloc(&m->arena, len, 1), len);

	while ((f = http_next(m, S("cookie"), f))) {
		if (buf_len(&all) > 0)
			buf_put(&all, S("; "));
		buf_put(&all, f->value);
	}
	http_remove(m, S("cookie"));
	http_add(m, S("cookie"), buf_slice(&all));
}

int h2_block_add(struct h2_block *b, struct slice name, struct slice value,
		 struct err *e)
{
	struct http_msg *m = &b->msg;

	b->size += name.len + value.len + FIELD_OVERHEAD;
	b->oversize |= b->size > HTTP_HEAD_MAX || m->nfields == HTTP_FIELDS_MAX;
	if (b->oversize)
		return 0;
	value = arena_copy(&m->arena, value);
	if (slice_starts(name, S(":")))
		return add_pseudo(m, name, value, e);
	return http_add_checked(m, arena_copy(&m->arena, name), value, e);
}

int h2_block_end(struct h2_block *b, struct err *e)
{
	if (b->oversize)
		return err_set(
			e, ERR_LIMIT,
			"a head is longer than %zu KiB or has more than %d fields",
			HTTP_HEAD_MAX / KIB, HTTP_FIELDS_MAX);
	join_cookies(&b->msg);
	return http_msg_seal(&b->msg, e);
}

void h2_block_fini(struct h2_block *b)
{
	http_msg_fini(&b->msg);
	*b = (struct h2_block){0};
}

/* nghttp2 copies each field, and puts its name in lower case. */
static nghttp2_nv *put(struct h2_fields *f, struct slice name,
		       struct slice value)
{
	f->list[f->n] = (nghttp2_nv){(uint8_t *)name.ptr, (uint8_t *)value.ptr,
				     name.len, value.len, NGHTTP2_NV_FLAG_NONE};
	return &f->list[f->n++];
}

static void put_number(struct h2_fields *f, struct slice name, uint64_t n)
{
	struct buf digits =
		buf_over(arena_alloc(&f->arena, DIGITS_MAX, 1), DIGITS_MAX);

	buf_decimal(&digits, n);
	put(f, name, buf_slice(&digits));
}

void h2_fields_init(struct h2_fields *f, const struct http_msg *m)
{
	bool is_request = m->method.len > 0;
	bool may_have_length =
		is_request || (m->status >= 200 && m->status != 204);

	*f = (struct h2_fields){0};
	f->list = arena_alloc(&f->arena, m->nfields + DERIVED_FIELDS_MAX,
			      sizeof(*f->list));
	if (is_request) {
		put(f, S(":method"), m->method);
		put(f, S(":scheme"), m->scheme);
		put(f, S(":authority"), m->authority);
		put(f, S(":path"), m->target);
	} else if (m->status != 0) {
		put_number(f, S(":status"), m->status);
	}
	for (size_t i = 0; i < m->nfields; i++) {
		nghttp2_nv *nv = put(f, m->fields[i].name, m->fields[i].value);

		if (m->fields[i].secret)
			nv->flags = NGHTTP2_NV_FLAG_NO_INDEX;
	}
	if (is_request && m->takes_trailers)
		put(f, S("te"), S("trailers"));
	if (may_have_length && m->has_length)
		put_number(f, S("content-length"), m->length);
}

void h2_fields_fini(struct h2_fields *f)
{
	arena_fini(&f->arena);
}
