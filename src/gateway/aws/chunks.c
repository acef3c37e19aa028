/* Follows "Transferring payload in multiple chunks", in the S3 API Reference.
 */
#include "gateway/aws/chunks.h"

#include "base/mem.h"
#include "base/text.h"

#define LINE_LEN_MAX KIB
#define TAIL_MAX (16 * KIB) /* all that follows the last chunk */
#define CHUNK_MARK "chunk-signature="
#define TRAILER_MARK "x-amz-trailer-signature:"

enum phase {
	AT_SIZE,
	IN_CHUNK,
	IN_TRAILERS,
	AT_END,
};

struct aws_chunks {
	struct sigv4 *signer;
	enum phase phase;
	bool has_trailers;
	bool is_given;	       /* `piece` has been handed out */
	struct buf piece;      /* a line, or a chunk with its line */
	size_t line_len, size; /* of that chunk */
	struct buf trailers;   /* as they are signed */
	size_t tail_len;
};

struct aws_chunks *aws_chunks_new(struct sigv4 *signer, bool has_trailers)
{
	struct aws_chunks *c = NEW(struct aws_chunks);

	c->signer = signer;
	c->has_trailers = has_trailers;
	c->piece = buf_new(LINE_LEN_MAX + AWS_CHUNK_MAX + strlen("\r\n"));
	c->trailers = buf_new(TAIL_MAX);
	return c;
}

void aws_chunks_free(struct aws_chunks *c)
{
	if (c == NULL)
		return;
	buf_fini(&c->piece);
	buf_fini(&c->trailers);
	free(c);
}

static int malformed(struct err *e)
{
	return err_set(e, ERR_INVALID, "the aws-chunked body is malformed");
}

static void take(struct aws_chunks *c, struct slice *in, size_t n)
{
	buf_put(&c->piece, slice_head(*in, n));
	*in = slice_skip(*in, n);
}

/* Whether the rest of a line is a mark and a signature. */
static bool is_signature(struct slice rest, struct slice mark)
{
	return rest.len == mark.len + SIGV4_HEX_LEN + strlen("\r\n") &&
	       slice_starts_nocase(rest, mark) && slice_ends(rest, S("\r\n"));
}

/* In the piece's first line, which is_signature() has passed. */
static void replace_signature(struct aws_chunks *c, size_t line_len)
{
	memcpy(c->piece.mem + line_len - strlen("\r\n") - SIGV4_HEX_LEN,
	       sigv4_signature(c->signer).ptr, SIGV4_HEX_LEN);
}

static int read_size(struct aws_chunks *c, struct slice line, struct err *e)
{
	c->line_len = line.len;
	c->size = 0;

	struct slice digits = slice_cut(&line, ';');

	if (digits.len == 0 || !is_signature(line, S(CHUNK_MARK)))
		return malformed(e);
	for (size_t i = 0; i < digits.len; i++) {
		int digit = text_hex_digit(digits.ptr[i]);

		if (digit < 0)
			return malformed(e);
		c->size = c->size << 4 | (size_t)digit;
		if (c->size > AWS_CHUNK_MAX)
			return err_set(e, ERR_LIMIT,
				       "a signed chunk is longer than %zu MiB",
				       AWS_CHUNK_MAX / MIB);
	}
	if (c->size > 0) {
		c->phase = IN_CHUNK;
		return 0;
	}
	sigv4_sign_chunk(c->signer, S(""));
	replace_signature(c, c->line_len);
	c->phase = c->has_trailers ? IN_TRAILERS : AT_END;
	return 1;
}

static int read_chunk(struct aws_chunks *c, struct slice *in, struct err *e)
{
	size_t whole = c->line_len + c->size + strlen("\r\n");

	take(c, in, whole - buf_len(&c->piece));
	if (buf_len(&c->piece) < whole)
		return 0;

	struct slice data = slice_skip(buf_slice(&c->piece), c->line_len);

	if (!slice_ends(data, S("\r\n")))
		return malformed(e);
	sigv4_sign_chunk(c->signer, slice_head(data, c->size));
	replace_signature(c, c->line_len);
	c->phase = AT_SIZE;
	return 1;
}

/* Clients differ in how they end a trailer's line, and in adding empty ones. */
static int read_tail(struct aws_chunks *c, struct slice line, struct err *e)
{
	struct slice value = slice_trim(line);

	c->tail_len += line.len;
	if (c->tail_len > TAIL_MAX)
		return err_set(e, ERR_LIMIT,
			       "the body's trailers are too long");
	if (value.len == 0)
		return 1;
	if (c->phase == AT_END || !slice_has(value, ':'))
		return malformed(e);
	if (is_signature(line, S(TRAILER_MARK))) {
		sigv4_sign_trailers(c->signer, buf_slice(&c->trailers));
		replace_signature(c, line.len);
		c->phase = AT_END;
		return 1;
	}

	struct slice name = slice_cut(&value, ':');

	for (size_t i = 0; i < name.len; i++)
		buf_u8(&c->trailers, ascii_lower(name.ptr[i]));
	buf_u8(&c->trailers, ':');
	buf_put(&c->trailers, slice_trim(value));
	buf_u8(&c->trailers, '\n');
	return 1;
}

static int read_line(struct aws_chunks *c, struct slice *in, struct err *e)
{
	take(c, in, MIN(slice_find(*in, '\n'), LINE_LEN_MAX) + 1);

	struct slice line = buf_slice(&c->piece);

	if (line.len > LINE_LEN_MAX)
		return malformed(e);
	if (!slice_ends(line, S("\n")))
		return 0;
	return c->phase == AT_SIZE ? read_size(c, line, e)
				   : read_tail(c, line, e);
}

int aws_chunks_next(struct aws_chunks *c, struct slice *in, struct slice *out,
		    struct err *e)
{
	int result = 0;

	if (c->is_given)
		buf_clear(&c->piece);
	while (result == 0 && in->len > 0)
		result = c->phase == IN_CHUNK ? read_chunk(c, in, e)
					      : read_line(c, in, e);
	c->is_given = result > 0;
	*out = buf_slice(&c->piece);
	return result;
}

int aws_chunks_end(const struct aws_chunks *c, struct err *e)
{
	if (c->phase != AT_END || (!c->is_given && buf_len(&c->piece) > 0))
		return err_set(e, ERR_INVALID,
			       "the aws-chunked body ends too early");
	return 0;
}
