#include "gateway/push_reader.h"

#include "base/reader.h"
#include "base/text.h"

#define LENGTH_DIGITS 4
#define LINE_MAX_LEN 65520 /* with its length; gitprotocol-common(5) */
#define REF_LEN 1024
#define SHA1_DIGITS 40
#define SHA256_DIGITS 64

void push_reader_init(struct push_reader *r, bool gzip)
{
	*r = (struct push_reader){
		.decoder = gzip ? decoder_new(FILTER_GZIP) : NULL,
		.pending = buf_new(LINE_MAX_LEN),
		.updates = buf_new(PUSH_COMMANDS_MAX),
	};
}

void push_reader_fini(struct push_reader *r)
{
	decoder_free(TAKE(r->decoder));
	buf_fini(&r->pending);
	buf_fini(&r->updates);
}

static int malformed(const char *what, struct err *e)
{
	return err_set(e, ERR_INVALID, "%s is malformed", what);
}

static bool is_object_id(struct slice s)
{
	for (size_t i = 0; i < s.len; i++)
		if (text_hex_digit(s.ptr[i]) < 0)
			return false;
	return s.len == SHA1_DIGITS || s.len == SHA256_DIGITS;
}

static bool is_zero(struct slice id)
{
	while (slice_starts(id, S("0")))
		id = slice_skip(id, 1);
	return id.len == 0;
}

static struct slice chomp(struct slice line)
{
	return slice_head(line, line.len - slice_ends(line, S("\n")));
}

static int read_command(struct push_reader *r, struct slice line, struct err *e)
{
	struct slice from = slice_cut(&line, ' '), to = slice_cut(&line, ' ');

	if (!is_object_id(from) || !is_object_id(to) || from.len != to.len)
		return malformed("a command", e);
	if (line.len > REF_LEN || !push_ref_is_valid(line))
		return malformed("the name of a ref", e);
	buf_u8(&r->updates, is_zero(to));
	buf_str16(&r->updates, line);
	REQUIRE(!r->updates.bad); /* it is shorter than what was read */
	return 0;
}

static int read_opening(struct push_reader *r, struct slice line, struct err *e)
{
	const struct slice shallow = S("shallow ");

	if (slice_starts(line, shallow))
		return is_object_id(slice_skip(line, shallow.len))
			       ? 0
			       : malformed("a shallow line", e);

	struct slice capabilities = line, first = slice_cut(&capabilities, 0);

	r->wants_report = slice_holds(capabilities, S("report-status"));
	r->wants_sideband = slice_holds(capabilities, S("side-band-64k"));
	r->has_options = slice_holds(capabilities, S("push-options"));
	if (slice_eq(first, S("push-cert"))) {
		r->phase = PUSH_CERTIFICATE_HEAD;
		return 0;
	}
	r->phase = PUSH_COMMANDS;
	return read_command(r, first, e);
}

/*
 * A server joins these lines, and then looks for the commands by itself. So
 * each must be one whole line, and none that is skipped may look like one.
 */
static int read_certificate(struct push_reader *r, struct slice whole,
			    struct err *e)
{
	struct slice line = chomp(whole);

	if (line.len == whole.len || slice_has(line, '\n') ||
	    slice_has(line, '\0'))
		return malformed("its certificate", e);
	if (slice_eq(line, S("push-cert-end"))) {
		r->phase = PUSH_CLOSING;
	} else if (r->phase == PUSH_CERTIFICATE_COMMANDS) {
		if (!slice_starts(line, S("-----BEGIN ")))
			return read_command(r, line, e);
		r->phase = PUSH_SIGNATURE;
	} else if (is_object_id(slice_head(line, SHA1_DIGITS)) &&
		   slice_has(line, ' ')) {
		return malformed("its certificate", e);
	} else if (r->phase == PUSH_CERTIFICATE_HEAD) {
		r->has_options |= slice_starts(line, S("push-option"));
		if (line.len == 0)
			r->phase = PUSH_CERTIFICATE_COMMANDS;
	}
	return 0;
}

static int read_line(struct push_reader *r, struct slice line, struct err *e)
{
	switch (r->phase) {
	case PUSH_OPENING:
		return read_opening(r, chomp(line), e);
	case PUSH_COMMANDS:
		return read_command(r, chomp(line), e);
	case PUSH_CLOSING:
		return malformed("the end of its certificate", e);
	default:
		return read_certificate(r, line, e);
	}
}

static int read_flush(struct push_reader *r, struct err *e)
{
	if (r->phase != PUSH_OPENING && r->phase != PUSH_COMMANDS &&
	    r->phase != PUSH_CLOSING)
		return malformed("its certificate", e);
	r->phase = PUSH_READ;
	return 0;
}

/* Takes from *data until `len` bytes are pending. False if it runs out. */
static bool gather(struct push_reader *r, struct slice *data, size_t len)
{
	size_t lacking = len - MIN(len, buf_len(&r->pending));

	buf_put(&r->pending, slice_head(*data, lacking));
	*data = slice_skip(*data, lacking);
	return buf_len(&r->pending) >= len;
}

/* What a line's first digits say, or SIZE_MAX. */
static size_t length_of(struct slice line)
{
	size_t len = 0;

	for (size_t i = 0; i < LENGTH_DIGITS; i++) {
		int digit = text_hex_digit(line.ptr[i]);

		if (digit < 0)
			return SIZE_MAX;
		len = len << 4 | (size_t)digit;
	}
	return len;
}

static int too_long(struct err *e)
{
	return err_set(e, ERR_LIMIT,
		       "its commands are over %zu KiB; push fewer refs at once",
		       PUSH_COMMANDS_MAX / KIB);
}

static int read_lines(struct push_reader *r, struct slice data, struct err *e)
{
	while (gather(r, &data, LENGTH_DIGITS)) {
		size_t len = length_of(buf_slice(&r->pending));

		if (len == 0)
			return read_flush(r, e);
		if (len <= LENGTH_DIGITS || len > LINE_MAX_LEN)
			return malformed("the length of a line", e);
		if (!gather(r, &data, len))
			break;
		r->inflated += len;
		if (r->inflated > PUSH_COMMANDS_MAX)
			return too_long(e);
		if (read_line(r,
			      slice_skip(buf_slice(&r->pending), LENGTH_DIGITS),
			      e) < 0)
			return -1;
		buf_clear(&r->pending);
	}
	return 0;
}

static int inflate_lines(struct push_reader *r, struct slice data,
			 struct err *e)
{
	struct slice out;

	do {
		if (decoder_step(r->decoder, &data, &out, e) < 0)
			return malformed("its compression", e);
		if (read_lines(r, out, e) < 0)
			return -1;
	} while (out.len > 0 && r->phase != PUSH_READ);
	return 0;
}

int push_reader_feed(struct push_reader *r, struct slice data, struct err *e)
{
	if (r->phase == PUSH_READ)
		return 0;
	data = slice_head(data, PUSH_COMMANDS_MAX - r->sent);
	r->sent += data.len;
	if ((r->decoder != NULL ? inflate_lines : read_lines)(r, data, e) < 0)
		return -1;
	return r->phase != PUSH_READ && r->sent == PUSH_COMMANDS_MAX
		       ? too_long(e)
		       : 0;
}

bool push_reader_next(const struct push_reader *r, size_t *cursor,
		      struct push_update *out)
{
	struct reader in = rd_new(slice_skip(buf_slice(&r->updates), *cursor));

	out->deletes = rd_u8(&in);
	out->ref = rd_str16(&in);
	out->has_options = r->has_options;
	*cursor = buf_len(&r->updates) - in.rest.len;
	return !in.bad;
}
