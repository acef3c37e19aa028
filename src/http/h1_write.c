#include "http/h1_write.h"

#include "base/buf.h"

static uint8_t scratch[HTTP_ENCODED_MAX];

static struct buf begin(void)
{
	struct buf b = buf_over(scratch, sizeof(scratch));

	b.wipe = true;
	return b;
}

static void finish(struct h1_writer *w, struct buf *b)
{
	REQUIRE(!b->bad);
	conn_write(w->conn, buf_slice(b));
	buf_clear(b);
}

static void put_field(struct buf *b, struct slice name, struct slice value)
{
	buf_put(b, name);
	buf_put(b, S(": "));
	buf_put(b, value);
	buf_put(b, S("\r\n"));
}

static void put_fields(struct buf *b, const struct http_msg *m)
{
	for (size_t i = 0; i < m->nfields; i++)
		put_field(b, m->fields[i].name, m->fields[i].value);
}

static void put_first_line(struct buf *b, const struct http_msg *m)
{
	if (m->status == 0) {
		buf_put(b, m->method);
		buf_put(b, S(" "));
		buf_put(b, m->target);
		buf_put(b, S(" HTTP/1.1\r\n"));
		put_field(b, S("Host"), m->authority);
		return;
	}
	buf_put(b, S("HTTP/1.1 "));
	buf_decimal(b, m->status);
	buf_put(b, S(" "));
	buf_put(b, m->reason.len > 0 ? m->reason : http_reason(m->status));
	buf_put(b, S("\r\n"));
}

/* RFC 9110, 8.6. */
static bool states_empty_body(const struct http_msg *m)
{
	return m->status != 0 || m->has_length ||
	       slice_eq(m->method, S("POST")) ||
	       slice_eq(m->method, S("PUT")) || slice_eq(m->method, S("PATCH"));
}

static enum h1_framing choose_framing(const struct h1_writer *w,
				      const struct http_msg *m)
{
	if (m->status == 101)
		return H1_UNTIL_CLOSE;
	if (w->to_head || http_is_interim(m) || m->status == 204 ||
	    m->status == 304)
		return H1_NO_BODY;
	if (!m->has_body)
		return states_empty_body(m) ? H1_SIZED : H1_NO_BODY;
	if (w->to_1_0)
		return m->has_length ? H1_SIZED : H1_UNTIL_CLOSE;
	/* HTTP/2 can have both a length and trailers. */
	return m->has_length && http_next(m, S("trailer"), NULL) == NULL
		       ? H1_SIZED
		       : H1_CHUNKED;
}

static void put_framing(struct buf *b, const struct h1_writer *w,
			const struct http_msg *m)
{
	bool describes = m->has_length && (w->to_head || m->status == 304);

	if (w->framing == H1_SIZED || describes) {
		buf_put(b, S("Content-Length: "));
		buf_decimal(b, describes ? m->length : w->left);
		buf_put(b, S("\r\n"));
	} else if (w->framing == H1_CHUNKED) {
		put_field(b, S("Transfer-Encoding"), S("chunked"));
	}
}

static void put_connection(struct buf *b, const struct h1_writer *w,
			   const struct http_msg *m)
{
	if (m->websocket) {
		put_field(b, S("Connection"), S("Upgrade"));
		put_field(b, S("Upgrade"), S("websocket"));
	} else if (w->last) {
		put_field(b, S("Connection"), S("close"));
	} else if (w->to_1_0) {
		put_field(b, S("Connection"), S("keep-alive"));
	} else if (m->takes_trailers && m->status == 0) {
		put_field(b, S("Connection"), S("TE"));
		put_field(b, S("TE"), S("trailers"));
	}
}

void h1_write_head(struct h1_writer *w, const struct http_msg *head)
{
	struct buf b = begin();

	w->framing = choose_framing(w, head);
	w->left = head->has_body ? head->length : 0;
	w->last |= w->framing == H1_UNTIL_CLOSE;
	put_first_line(&b, head);
	put_fields(&b, head);
	if (!http_is_interim(head)) {
		put_framing(&b, w, head);
		put_connection(&b, w, head);
	}
	buf_put(&b, S("\r\n"));
	finish(w, &b);
}

int h1_write_body(struct h1_writer *w, struct slice data)
{
	if (w->framing == H1_NO_BODY || data.len == 0)
		return 0;
	if (w->framing == H1_SIZED) {
		if (data.len > w->left)
			return -1;
		w->left -= data.len;
	}
	if (w->framing == H1_CHUNKED) {
		struct buf b = begin();

		buf_printf(&b, "%zx\r\n", data.len);
		finish(w, &b);
	}
	conn_write(w->conn, data);
	if (w->framing == H1_CHUNKED)
		conn_write(w->conn, S("\r\n"));
	return 0;
}

int h1_write_end(struct h1_writer *w, const struct http_msg *trailers)
{
	if (w->framing == H1_CHUNKED) {
		struct buf b = begin();

		buf_put(&b, S("0\r\n"));
		put_fields(&b, trailers);
		buf_put(&b, S("\r\n"));
		finish(w, &b);
	}
	return w->framing == H1_SIZED && w->left > 0 ? -1 : 0;
}
