#include "http/websocket.h"

#include <openssl/sha.h>
#include <sys/random.h>

#include "base/reader.h"
#include "base/text.h"

#define KEY_LEN 16
#define KEY_TEXT_LEN 24
#define ACCEPT_TEXT_LEN 28
#define KEY_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
#define HEAD_MAX 14

/* RFC 6455, section 5.2. */
enum {
	BIT_FIN = 0x80,
	BITS_RESERVED = 0x70,
	BITS_OPCODE = 0x0f,
	BIT_MASKED = 0x80,
	BITS_LEN = 0x7f,
	LEN_16 = 126,
	LEN_64 = 127,
};

static void fill_random(uint8_t *out, size_t len)
{
	REQUIRE(getrandom(out, len, 0) == (ssize_t)len);
}

/* What proves that the request's key was read; empty if it has no valid one. */
static struct slice accept_of(const struct http_msg *request,
			      char out[static ACCEPT_TEXT_LEN])
{
	struct slice key = http_value(request, S("sec-websocket-key"));
	uint8_t room[KEY_TEXT_LEN + sizeof(KEY_SUFFIX)];
	uint8_t digest[SHA_DIGEST_LENGTH];
	struct buf joined = buf_over(room, sizeof(room));
	struct buf text = buf_over(out, ACCEPT_TEXT_LEN);

	if (key.len != KEY_TEXT_LEN)
		return S("");
	buf_put(&joined, key);
	buf_str(&joined, KEY_SUFFIX);
	REQUIRE(SHA1(room, buf_len(&joined), digest) != NULL);
	text_base64(&text, slice_of(digest, sizeof(digest)));
	return buf_slice(&text);
}

void ws_ask(struct http_msg *request)
{
	uint8_t key[KEY_LEN];
	struct buf text = buf_over(
		arena_alloc(&request->arena, KEY_TEXT_LEN, 1), KEY_TEXT_LEN);

	fill_random(key, sizeof(key));
	text_base64(&text, slice_of(key, sizeof(key)));
	request->websocket = true;
	http_add(request, S("sec-websocket-version"), S("13"));
	http_add(request, S("sec-websocket-key"), buf_slice(&text));
}

bool ws_granted(const struct http_msg *request, const struct http_msg *response)
{
	char room[ACCEPT_TEXT_LEN];
	struct slice proof = accept_of(request, room);

	return response->websocket && proof.len > 0 &&
	       slice_eq(proof, http_value(response, S("sec-websocket-accept")));
}

int ws_grant(const struct http_msg *request, struct http_msg *response,
	     struct err *e)
{
	struct slice proof = accept_of(
		request, arena_alloc(&response->arena, ACCEPT_TEXT_LEN, 1));

	if (!request->websocket)
		return err_set(
			e, ERR_INVALID,
			"this needs an upgrade to WebSocket, over HTTP/1.1");
	if (!http_lists(request, S("sec-websocket-version"), S("13")))
		return err_set(e, ERR_INVALID,
			       "Sec-WebSocket-Version must be 13");
	if (proof.len == 0)
		return err_set(e, ERR_INVALID,
			       "Sec-WebSocket-Key must be 16 bytes in base64");
	response->status = 101;
	response->reason = S("Switching Protocols");
	response->websocket = response->has_body = true;
	http_add(response, S("sec-websocket-accept"), proof);
	return 0;
}

void ws_reader_init(struct ws_reader *r, enum http_role role,
		    size_t message_max)
{
	*r = (struct ws_reader){
		.role = role,
		.message = buf_new(message_max),
		.control = buf_new(WS_CONTROL_MAX),
	};
}

void ws_reader_fini(struct ws_reader *r)
{
	buf_fini(&r->message);
	buf_fini(&r->control);
}

static enum ws_opcode frame_opcode(const struct ws_reader *r)
{
	return (enum ws_opcode)(r->head[0] & BITS_OPCODE);
}

static struct buf *frame_sink(struct ws_reader *r)
{
	return frame_opcode(r) >= WS_CLOSE ? &r->control : &r->message;
}

/* Collects a head's first len bytes, and tells whether they have all come. */
static bool gather(struct ws_reader *r, struct slice *in, size_t len)
{
	for (; r->head_len < len && in->len > 0; *in = slice_skip(*in, 1))
		r->head[r->head_len++] = in->ptr[0];
	return r->head_len >= len;
}

static bool read_head(struct ws_reader *r, struct slice *in)
{
	if (!gather(r, in, 2))
		return false;
	uint8_t len = r->head[1] & BITS_LEN;
	size_t extra = len == LEN_64 ? 8 : len == LEN_16 ? 2 : 0;
	size_t mask_len = r->head[1] & BIT_MASKED ? sizeof(r->mask) : 0;
	if (!gather(r, in, 2 + extra + mask_len))
		return false;

	struct reader rd = rd_new(slice_of(r->head + 2, extra));
	r->len = extra == 0 ? len : extra == 2 ? rd_be16(&rd) : rd_be64(&rd);
	memcpy(r->mask, r->head + 2 + extra, mask_len);
	r->head_len = 0;
	return true;
}

/* What is wrong with a frame, or NULL. */
static const char *fault_of(const struct ws_reader *r)
{
	enum ws_opcode opcode = frame_opcode(r);
	bool masked = r->head[1] & BIT_MASKED;

	if (r->head[0] & BITS_RESERVED)
		return "uses an extension, which was not agreed";
	if (masked != (r->role == HTTP_SERVER))
		return masked ? "is masked" : "is not masked";
	if (opcode > WS_PONG || (opcode > WS_BINARY && opcode < WS_CLOSE))
		return "has an unknown opcode";
	if (opcode >= WS_CLOSE)
		return r->head[0] & BIT_FIN && r->len <= WS_CONTROL_MAX
			       ? NULL
			       : "is a control frame, but long or fragmented";
	if ((r->opcode == WS_CONTINUATION) == (opcode == WS_CONTINUATION))
		return "is out of sequence";
	return NULL;
}

static int begin_frame(struct ws_reader *r, struct err *e)
{
	const char *fault = fault_of(r);
	struct buf *sink = frame_sink(r);

	if (fault != NULL)
		return err_set(e, ERR_INVALID, "a WebSocket frame %s", fault);
	if (frame_opcode(r) != WS_CONTINUATION) {
		buf_clear(sink);
		if (sink == &r->message)
			r->opcode = frame_opcode(r);
	}
	if (r->len > sink->cap - buf_len(sink))
		return err_set(e, ERR_LIMIT,
			       "a WebSocket message is longer than %zu bytes",
			       sink->cap);
	r->in_frame = true;
	r->got = 0;
	return 0;
}

/* data stands at this offset of its frame's payload. */
static void put_masked(struct buf *out, struct slice data,
		       const uint8_t mask[static 4], uint64_t offset)
{
	uint8_t *room = data.len > 0 ? buf_reserve(out, data.len) : NULL;

	if (room == NULL)
		return;
	for (size_t i = 0; i < data.len; i++)
		room[i] = data.ptr[i] ^ mask[(offset + i) % 4];
	buf_commit(out, data.len);
}

static bool read_payload(struct ws_reader *r, struct slice *in)
{
	struct slice piece = slice_head(*in, (size_t)(r->len - r->got));

	put_masked(frame_sink(r), piece, r->mask, r->got);
	*in = slice_skip(*in, piece.len);
	r->got += piece.len;
	r->in_frame = r->got < r->len;
	return !r->in_frame;
}

int ws_read(struct ws_reader *r, struct slice *in, struct ws_message *out,
	    struct err *e)
{
	do {
		if (!r->in_frame && !read_head(r, in))
			return 0;
		if (!r->in_frame && begin_frame(r, e) < 0)
			return -1;
		if (!read_payload(r, in))
			return 0;
	} while (!(r->head[0] & BIT_FIN));

	out->data = buf_slice(frame_sink(r));
	out->opcode = frame_opcode(r);
	if (out->opcode < WS_CLOSE)
		out->opcode = TAKE_LEAVING(r->opcode, WS_CONTINUATION);
	return 1;
}

void ws_put(struct buf *out, enum http_role role, enum ws_opcode opcode,
	    struct slice data)
{
	uint8_t masked = role == HTTP_CLIENT ? BIT_MASKED : 0;
	uint8_t mask[4];

	buf_u8(out, (uint8_t)(BIT_FIN | opcode));
	if (data.len < LEN_16) {
		buf_u8(out, masked | (uint8_t)data.len);
	} else if (data.len <= UINT16_MAX) {
		buf_u8(out, masked | LEN_16);
		buf_be16(out, (uint16_t)data.len);
	} else {
		buf_u8(out, masked | LEN_64);
		buf_be64(out, data.len);
	}
	if (!masked) {
		buf_put(out, data);
		return;
	}
	fill_random(mask, sizeof(mask));
	buf_put(out, slice_of(mask, sizeof(mask)));
	put_masked(out, data, mask, 0);
}

bool ws_send(struct http_stream *s, enum http_role role, enum ws_opcode opcode,
	     struct slice data)
{
	AUTO(buf_fini) struct buf frame = buf_new(HEAD_MAX + data.len);

	ws_put(&frame, role, opcode, data);
	return s->ops->send_body(s, buf_slice(&frame));
}
