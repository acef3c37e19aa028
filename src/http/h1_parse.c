/*
 * llhttp is given each head, and each set of trailers, whole: its spans then
 * come in one piece, and we have seen every line end before it does.
 */
#include "http/h1_parse.h"

#define CRLF_LEN 2

static struct h1_parser *parser_of(llhttp_t *l)
{
	return CONTAINER_OF(l, struct h1_parser, llhttp);
}

static int on_reason(llhttp_t *l, const char *at, size_t len)
{
	parser_of(l)->msg.reason = slice_of(at, len);
	return 0;
}

static int on_name(llhttp_t *l, const char *at, size_t len)
{
	parser_of(l)->name = slice_of(at, len);
	parser_of(l)->value = S("");
	return 0;
}

static int on_value(llhttp_t *l, const char *at, size_t len)
{
	parser_of(l)->value = slice_of(at, len);
	return 0;
}

static int on_field(llhttp_t *l)
{
	struct h1_parser *p = parser_of(l);

	return http_add_checked(&p->msg, p->name, p->value, p->fault);
}

/* 1 tells llhttp that no body follows, whatever the head says. */
static int on_head(llhttp_t *l)
{
	struct h1_parser *p = parser_of(l);
	unsigned status = l->status_code;
	bool bodiless = p->responses && (p->to_head || status < 200 ||
					 status == 204 || status == 304);

	if (bodiless)
		l->flags |= F_SKIPBODY;
	p->keep_alive = llhttp_should_keep_alive(l);
	return bodiless;
}

static int on_body(llhttp_t *l, const char *at, size_t len)
{
	parser_of(l)->body = slice_of(at, len);
	return 0;
}

static int on_chunk_header(llhttp_t *l)
{
	if (l->content_length > 0)
		return 0;
	parser_of(l)->state = H1_IN_TRAILERS;
	return HPE_PAUSED;
}

/* Pausing here leaves one piece of the body to each call. */
static int on_chunk_end(llhttp_t *l)
{
	return parser_of(l)->state == H1_IN_BODY ? HPE_PAUSED : 0;
}

static int on_complete(llhttp_t *l)
{
	parser_of(l)->complete = true;
	return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
	.on_status = on_reason,
	.on_header_field = on_name,
	.on_header_value = on_value,
	.on_header_value_complete = on_field,
	.on_headers_complete = on_head,
	.on_body = on_body,
	.on_chunk_header = on_chunk_header,
	.on_chunk_complete = on_chunk_end,
	.on_message_complete = on_complete,
};

/* Runs llhttp until it pauses or *in is used up. */
static int execute(struct h1_parser *p, struct slice *in, struct err *e)
{
	const char *start = (const char *)in->ptr;
	size_t used = in->len;

	p->fault = e;
	llhttp_errno_t result = llhttp_execute(&p->llhttp, start, in->len);
	if (result == HPE_CB_HEADER_VALUE_COMPLETE)
		return -1;
	if (result == HPE_PAUSED) {
		used = (size_t)(llhttp_get_error_pos(&p->llhttp) - start);
		llhttp_resume(&p->llhttp);
	} else if (result != HPE_OK) {
		return err_set(e, ERR_INVALID, "malformed HTTP: %s",
			       llhttp_get_error_reason(&p->llhttp));
	}
	*in = slice_skip(*in, used);
	return 0;
}

static int execute_all(struct h1_parser *p, struct slice in, struct err *e)
{
	if (execute(p, &in, e) < 0)
		return -1;
	return in.len == 0 ? 0 : err_set(e, ERR_INVALID, "malformed HTTP");
}

/*
 * Takes lines from *in up to an empty one. Returns 1 and a copy of them all in
 * the message's arena, or 0 if that has yet to come.
 */
static int gather(struct h1_parser *p, struct slice *in, struct slice *out,
		  struct err *e)
{
	struct slice rest = *in, before = buf_slice(&p->block);
	uint8_t last = before.len > 0 ? before.ptr[before.len - 1] : 0;
	bool whole = false;

	while (rest.len > 0 && !whole) {
		size_t len = slice_find(rest, '\n');

		if (p->line_len == 0 &&
		    (rest.ptr[0] == ' ' || rest.ptr[0] == '\t'))
			return err_set(e, ERR_INVALID, "a header is folded");
		if (len > 0)
			last = rest.ptr[len - 1];
		p->line_len += len;
		if (len < rest.len) {
			if (last != '\r')
				return err_set(e, ERR_INVALID,
					       "a line ends without CR LF");
			whole = p->line_len == 1;
			p->line_len = 0;
			last = '\n';
		}
		rest = slice_skip(rest, len + 1);
	}
	struct slice taken = slice_head(*in, in->len - rest.len);

	*in = rest;
	if (before.len + taken.len > HTTP_HEAD_MAX)
		return err_set(e, ERR_LIMIT, "a head is longer than %zu KiB",
			       HTTP_HEAD_MAX / KIB);
	if (!whole || before.len > 0) {
		buf_put(&p->block, taken);
		taken = buf_slice(&p->block);
	}
	if (whole) {
		*out = arena_copy(&p->msg.arena, taken);
		buf_fini(&p->block);
	}
	return whole;
}

static int read_version(struct h1_parser *p, struct slice version,
			struct err *e)
{
	p->is_1_0 = slice_eq(version, S("HTTP/1.0"));
	if (!p->is_1_0 && !slice_eq(version, S("HTTP/1.1")))
		return err_set(e, ERR_INVALID, "not HTTP/1.0 or HTTP/1.1");
	return 0;
}

/* RFC 9112, 3.2.2. */
static int split_absolute(struct http_msg *m, struct err *e)
{
	struct slice rest = m->target;

	m->scheme = slice_cut(&rest, ':');
	if (m->scheme.len == 0 || !slice_starts(rest, S("//")))
		return err_set(e, ERR_INVALID, "the target is malformed");
	rest = slice_skip(rest, 2);
	m->authority = slice_head(rest, slice_find(rest, '/'));
	m->target = slice_skip(rest, m->authority.len);
	if (m->authority.len == 0)
		return err_set(e, ERR_INVALID, "the target has no host");
	if (m->target.len == 0)
		m->target = S("/");
	return 0;
}

static int read_request(struct h1_parser *p, struct slice head, struct err *e)
{
	struct http_msg *m = &p->msg;
	struct slice rest = head, line = slice_cut(&rest, '\r');

	m->method = slice_cut(&line, ' ');
	m->target = slice_cut(&line, ' ');
	if (read_version(p, line, e) < 0)
		return -1;
	if (m->method.len == 0)
		return err_set(e, ERR_INVALID, "the method is missing");
	if (slice_starts(m->target, S("/"))) {
		/*
		 * Clients do send UTF-8 in a query, which strict llhttp would
		 * refuse. It sees only the slash; sealing checks the rest.
		 */
		size_t at = m->method.len + 1;

		if (execute_all(p, slice_head(head, at + 1), e) < 0)
			return -1;
		return execute_all(p, slice_skip(head, at + m->target.len), e);
	}
	if (slice_eq(m->method, S("CONNECT"))) {
		m->authority = m->target;
		m->target = S("");
	} else if (!slice_eq(m->target, S("*")) && split_absolute(m, e) < 0) {
		return -1;
	}
	return execute_all(p, head, e);
}

static int read_response(struct h1_parser *p, struct slice head, struct err *e)
{
	struct slice rest = head;

	if (read_version(p, slice_cut(&rest, ' '), e) < 0 ||
	    execute_all(p, head, e) < 0)
		return -1;
	p->msg.status = p->llhttp.status_code;
	if (p->msg.status < 100 || !http_is_value(p->msg.reason))
		return err_set(e, ERR_INVALID, "the status is malformed");
	return 0;
}

/* RFC 9112, 6.1 and 6.3, without the leeway that they give. */
static int check_framing(const struct h1_parser *p, struct err *e)
{
	const struct http_msg *m = &p->msg;
	const struct http_field *f = http_next(m, S("transfer-encoding"), NULL);

	if (f == NULL)
		return 0;
	if (p->is_1_0 || !slice_eq_nocase(f->value, S("chunked")) ||
	    !(p->llhttp.flags & F_CHUNKED || p->complete) ||
	    http_next(m, f->name, f) != NULL)
		return err_set(e, ERR_INVALID,
			       "the transfer coding is not plain chunked");
	if (http_next(m, S("content-length"), NULL) != NULL)
		return err_set(e, ERR_INVALID,
			       "a length is given for a chunked body");
	return 0;
}

/* Any other upgrade would carry requests that we cannot see, and is ignored. */
static bool is_websocket(const struct h1_parser *p)
{
	const struct http_msg *m = &p->msg;

	if (p->responses ? m->status != 101
			 : !slice_eq(m->method, S("GET")) || m->has_body)
		return false;
	return !p->is_1_0 && http_lists(m, S("upgrade"), S("websocket")) &&
	       http_lists(m, S("connection"), S("upgrade"));
}

static enum h1_event parse_head(struct h1_parser *p, struct slice *in,
				struct err *e)
{
	struct slice head = S("");

	/* An empty line may come before a message (RFC 9112, 2.2). */
	while (head.len <= CRLF_LEN) {
		http_msg_fini(&p->msg);
		int whole = gather(p, in, &head, e);
		if (whole <= 0)
			return whole < 0 ? H1_ERROR : H1_MORE;
	}
	llhttp_init(&p->llhttp, p->responses ? HTTP_RESPONSE : HTTP_REQUEST,
		    &settings);
	if ((p->responses ? read_response : read_request)(p, head, e) < 0 ||
	    check_framing(p, e) < 0)
		return H1_ERROR;
	p->msg.has_body = !p->complete;
	p->msg.websocket = is_websocket(p);
	if (http_msg_seal(&p->msg, e) < 0)
		return H1_ERROR;
	p->state = p->complete ? H1_IN_HEAD : H1_IN_BODY;
	p->complete = false;
	return H1_HEAD;
}

static enum h1_event parse_rest(struct h1_parser *p, struct slice *in,
				struct err *e)
{
	struct slice trailers;

	http_msg_fini(&p->msg);
	p->body = S("");
	while (!p->complete && p->state == H1_IN_BODY && in->len > 0) {
		if (execute(p, in, e) < 0)
			return H1_ERROR;
		if (p->body.len > 0)
			return H1_BODY;
	}
	if (p->state == H1_IN_TRAILERS) {
		int whole = gather(p, in, &trailers, e);

		if (whole <= 0)
			return whole < 0 ? H1_ERROR : H1_MORE;
		if (execute_all(p, trailers, e) < 0 ||
		    http_msg_seal(&p->msg, e) < 0)
			return H1_ERROR;
		if (!p->complete)
			return err_set(e, ERR_INVALID, "malformed trailers");
	}
	if (!p->complete)
		return H1_MORE;
	p->state = H1_IN_HEAD;
	p->complete = false;
	return H1_END;
}

enum h1_event h1_parse(struct h1_parser *p, struct slice *in, struct err *e)
{
	return p->state == H1_IN_HEAD ? parse_head(p, in, e)
				      : parse_rest(p, in, e);
}

void h1_parser_init(struct h1_parser *p, bool responses)
{
	*p = (struct h1_parser){
		.responses = responses,
		.block = buf_new_wiped(HTTP_HEAD_MAX),
	};
}

void h1_parser_fini(struct h1_parser *p)
{
	http_msg_fini(&p->msg);
	buf_fini(&p->block);
}

bool h1_parser_midway(const struct h1_parser *p)
{
	return p->state != H1_IN_HEAD || buf_len(&p->block) > 0;
}

bool h1_parser_needs_eof(const struct h1_parser *p)
{
	return p->state == H1_IN_BODY && llhttp_message_needs_eof(&p->llhttp);
}
