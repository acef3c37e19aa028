#include "scrub/grpc.h"

#include "base/buf.h"
#include "base/mem.h"
#include "base/reader.h"
#include "scrub/decoder.h"

#define PIECE_MAX (32 * KIB)

struct grpc_decoder {
	enum filter_coding coding;
	uint8_t head[GRPC_HEAD_LEN];
	size_t head_len;
	uint32_t left; /* of the message, as it was sent */
	enum {
		AT_HEAD,
		PASSING,
		DECODING,
		DECODED, /* its new head has gone out, and it has not */
	} state;
	struct decoder *decoder; /* while DECODING */
	struct buf message;	 /* or a piece of one that is PASSING */
};

/* For the messages of all the decoders of this process, which has one loop. */
static size_t memory_in_use;

struct grpc_decoder *grpc_decoder_new(enum filter_coding coding)
{
	struct grpc_decoder *g = NEW(struct grpc_decoder);

	g->coding = coding;
	g->message = buf_new_wiped(FILTER_MESSAGE_MAX);
	return g;
}

static void drop_message(struct grpc_decoder *g)
{
	memory_in_use -= g->message.size;
	buf_fini(&g->message);
}

void grpc_decoder_free(struct grpc_decoder *g)
{
	if (g == NULL)
		return;
	decoder_free(g->decoder);
	drop_message(g);
	free(g);
}

static int extend_message(struct grpc_decoder *g, struct slice plain,
			  struct err *e)
{
	size_t before = g->message.size;

	buf_put(&g->message, plain);
	memory_in_use += g->message.size - before;
	if (g->message.bad)
		return err_set(
			e, ERR_LIMIT,
			"a compressed gRPC message is longer than %zu MiB when decoded",
			FILTER_MESSAGE_MAX / MIB);
	if (g->message.size > before && memory_in_use > FILTER_MESSAGES_MAX)
		return err_set(
			e, ERR_LIMIT,
			"the gRPC messages that are being decoded need more than %zu MiB",
			FILTER_MESSAGES_MAX / MIB);
	return 0;
}

static struct slice take_payload(struct grpc_decoder *g, struct slice *in,
				 size_t most)
{
	struct slice piece = slice_head(*in, MIN(g->left, most));

	*in = slice_skip(*in, piece.len);
	g->left -= (uint32_t)piece.len;
	return piece;
}

/* Copies, because the output may outlive the input. */
static int pass(struct grpc_decoder *g, struct slice *in, struct slice *out,
		struct err *e)
{
	buf_clear(&g->message);
	if (extend_message(g, take_payload(g, in, PIECE_MAX), e) < 0)
		return -1;
	if (g->left == 0)
		g->state = AT_HEAD;
	*out = buf_slice(&g->message);
	return 0;
}

static int decode(struct grpc_decoder *g, struct slice *in, struct slice *out,
		  struct err *e)
{
	struct slice piece = take_payload(g, in, in->len), plain;

	do {
		if (decoder_step(g->decoder, &piece, &plain, e) < 0 ||
		    extend_message(g, plain, e) < 0)
			return -1;
	} while (plain.len > 0);
	if (g->left > 0)
		return 0;
	if (decoder_finish(g->decoder, e) < 0)
		return -1;
	decoder_free(TAKE(g->decoder));

	struct buf head = buf_over(g->head, sizeof(g->head));
	buf_u8(&head, g->head[0] & (uint8_t)~GRPC_COMPRESSED);
	buf_be32(&head, (uint32_t)buf_len(&g->message));
	*out = buf_slice(&head);
	g->state = DECODED;
	return 0;
}

static int read_head(struct grpc_decoder *g, struct slice *in,
		     struct slice *out, struct err *e)
{
	for (; g->head_len < GRPC_HEAD_LEN; *in = slice_skip(*in, 1)) {
		if (in->len == 0)
			return 0;
		g->head[g->head_len++] = in->ptr[0];
	}
	struct reader r =
		rd_new(slice_of(g->head, TAKE_LEAVING(g->head_len, 0)));
	bool compressed = rd_u8(&r) & GRPC_COMPRESSED;

	g->left = rd_be32(&r);
	if (compressed) {
		g->state = DECODING;
		g->decoder = decoder_new(g->coding);
		return decode(g, in, out, e);
	}
	g->state = g->left > 0 ? PASSING : AT_HEAD;
	*out = slice_of(g->head, GRPC_HEAD_LEN);
	return 0;
}

int grpc_decoder_step(struct grpc_decoder *g, struct slice *in,
		      struct slice *out, struct err *e)
{
	*out = slice_of(NULL, 0);
	if (g->state == DECODING)
		return decode(g, in, out, e);
	if (g->state == PASSING)
		return pass(g, in, out, e);
	if (TAKE_LEAVING(g->state, AT_HEAD) == DECODED &&
	    buf_len(&g->message) > 0) {
		*out = buf_slice(&g->message);
		return 0;
	}
	drop_message(g);
	return read_head(g, in, out, e);
}

int grpc_decoder_finish(const struct grpc_decoder *g, struct err *e)
{
	if (g->state != AT_HEAD || g->head_len > 0)
		return err_set(e, ERR_INVALID, "a gRPC message is cut short");
	return 0;
}
