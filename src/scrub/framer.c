#include "scrub/framer.h"

#include "base/reader.h"
#include "scrub/grpc.h"

/* RFC 6455, section 5.2. */
enum {
	WS_FIN = 0x80,
	WS_RESERVED = 0x70,
	WS_OPCODE = 0x0f,
	WS_MASKED = 0x80,
	WS_LEN = 0x7f,
	WS_LEN_SHORT_MAX = 125,
	WS_LEN_16 = 126,
	WS_LEN_64 = 127,
};

enum ws_opcode {
	WS_CONTINUATION = 0,
	WS_BINARY = 2,
	WS_CLOSE = 8,
	WS_PONG = 10,
};

void framer_init(struct framer *fr, const struct scrubber *s,
		 enum filter_framing framing)
{
	*fr = (struct framer){
		.framing = framing,
		.fragment = buf_new(FRAME_HEAD_MAX + STREAM_OUTPUT_MAX),
	};
	stream_init(&fr->data, s);
	stream_init(&fr->control, s);
}

void framer_fini(struct framer *fr)
{
	stream_fini(&fr->data);
	stream_fini(&fr->control);
	buf_fini(&fr->fragment);
}

/* Collects a head's first len bytes, and tells whether they have all come. */
static bool gather(struct framer *fr, struct slice *in, size_t len)
{
	for (; fr->head_len < len && in->len > 0; *in = slice_skip(*in, 1))
		fr->head[fr->head_len++] = in->ptr[0];
	return fr->head_len >= len;
}

static void expect_payload(struct framer *fr, struct stream *st, uint64_t len)
{
	fr->head_len = 0;
	fr->left = len;
	/* An empty final fragment still releases what is held. */
	if (len > 0 || (!fr->refragment && stream_held(st) > 0))
		fr->payload = st;
}

static int grpc_head(struct framer *fr, struct slice *in, struct slice *out,
		     struct err *e)
{
	if (!gather(fr, in, GRPC_HEAD_LEN))
		return 0;

	struct reader r = rd_new(slice_of(fr->head, GRPC_HEAD_LEN));
	uint8_t flags = rd_u8(&r) & (uint8_t)~GRPC_WEB_TRAILERS;
	if (flags == GRPC_COMPRESSED)
		return err_set(
			e, ERR_INVALID,
			"a gRPC message is compressed in an unknown way");
	if (flags != 0)
		return err_set(e, ERR_INVALID, "the body is not gRPC");
	expect_payload(fr, &fr->data, rd_be32(&r));
	*out = slice_of(fr->head, GRPC_HEAD_LEN);
	return 0;
}

static void ws_put_head(struct buf *out, uint8_t first, uint64_t len)
{
	buf_u8(out, first);
	if (len <= WS_LEN_SHORT_MAX) {
		buf_u8(out, (uint8_t)len);
	} else if (len <= UINT16_MAX) {
		buf_u8(out, WS_LEN_16);
		buf_be16(out, (uint16_t)len);
	} else {
		buf_u8(out, WS_LEN_64);
		buf_be64(out, len);
	}
}

/* What is wrong with a frame, or NULL. */
static const char *ws_fault(const struct framer *fr, uint64_t len)
{
	uint8_t opcode = fr->head[0] & WS_OPCODE;

	if (fr->head[0] & WS_RESERVED)
		return "uses an extension, which was not agreed";
	if (fr->head[1] & WS_MASKED)
		return "is masked";
	if (len > INT64_MAX - SPELLING_LEN_MAX)
		return "is too long";
	if (opcode > WS_PONG || (opcode > WS_BINARY && opcode < WS_CLOSE))
		return "has an unknown opcode";
	if (opcode >= WS_CLOSE)
		return fr->head[0] & WS_FIN && len <= WS_LEN_SHORT_MAX
			       ? NULL
			       : "is a control frame, but long or fragmented";
	if (fr->in_message != (opcode == WS_CONTINUATION))
		return "is out of sequence";
	return NULL;
}

/*
 * A final frame releases all that is held, so its length is known at once and
 * it stays one frame. Any other may end with bytes that must wait.
 */
static void ws_begin(struct framer *fr, uint64_t len, struct slice *out)
{
	struct buf head = buf_over(fr->head, sizeof(fr->head));
	uint8_t opcode = fr->head[0] & WS_OPCODE;
	struct stream *st = opcode >= WS_CLOSE ? &fr->control : &fr->data;

	fr->refragment = !(fr->head[0] & WS_FIN);
	if (st == &fr->data) {
		if (!fr->in_message)
			fr->next_opcode = opcode;
		fr->in_message = fr->refragment;
		opcode = fr->next_opcode;
	}
	if (!fr->refragment)
		ws_put_head(&head, WS_FIN | opcode, stream_held(st) + len);
	expect_payload(fr, st, len);
	*out = buf_slice(&head);
}

static int ws_head(struct framer *fr, struct slice *in, struct slice *out,
		   struct err *e)
{
	if (!gather(fr, in, 2))
		return 0;
	uint64_t len = fr->head[1] & WS_LEN;
	size_t extra = len == WS_LEN_64 ? 8 : len == WS_LEN_16 ? 2 : 0;
	if (!gather(fr, in, 2 + extra))
		return 0;

	struct reader r = rd_new(slice_of(fr->head + 2, extra));
	if (extra > 0)
		len = extra == 2 ? rd_be16(&r) : rd_be64(&r);
	const char *fault = ws_fault(fr, len);
	if (fault != NULL)
		return err_set(e, ERR_INVALID,
			       "a WebSocket frame from the server %s", fault);
	ws_begin(fr, len, out);
	return 0;
}

static struct slice ws_fragment(struct framer *fr, struct slice payload)
{
	buf_clear(&fr->fragment);
	ws_put_head(&fr->fragment, fr->next_opcode, payload.len);
	buf_put(&fr->fragment, payload);
	REQUIRE(!fr->fragment.bad);
	fr->next_opcode = WS_CONTINUATION;
	return buf_slice(&fr->fragment);
}

static struct slice payload_step(struct framer *fr, struct slice *in)
{
	size_t offered = (size_t)MIN(fr->left, in->len);
	struct slice piece = slice_head(*in, offered);
	struct slice out = stream_step(fr->payload, &piece,
				       !fr->refragment && offered == fr->left);

	*in = slice_skip(*in, offered - piece.len);
	fr->left -= offered - piece.len;
	if (fr->left == 0)
		fr->payload = NULL;
	return fr->refragment && out.len > 0 ? ws_fragment(fr, out) : out;
}

int framer_step(struct framer *fr, struct slice *in, struct slice *out,
		struct err *e)
{
	*out = slice_of(NULL, 0);
	if (fr->framing == FILTER_BYTES)
		*out = stream_step(&fr->data, in, false);
	else if (fr->payload != NULL)
		*out = payload_step(fr, in);
	else if (fr->framing == FILTER_GRPC)
		return grpc_head(fr, in, out, e);
	else
		return ws_head(fr, in, out, e);
	return 0;
}

int framer_finish(struct framer *fr, struct slice *out, struct err *e)
{
	struct slice nothing = {0};

	*out = nothing;
	if (fr->payload != NULL || fr->head_len > 0)
		return err_set(e, ERR_INVALID, "a %s is cut short",
			       fr->framing == FILTER_GRPC ? "gRPC message"
							  : "WebSocket frame");
	/* What an unfinished WebSocket message holds back is dropped. */
	if (fr->framing == FILTER_BYTES && stream_held(&fr->data) > 0)
		*out = stream_step(&fr->data, &nothing, true);
	return 0;
}
