/*
 * A message. However it is split, it ends at the first CRLF.CRLF and comes out
 * the same, in lines that no server could take for an end. A header that passes
 * names no other sender.
 */
#include "fuzz/fuzz.h"
#include "gateway/smtp/message.h"

#define SENDER "bot@example.com"

static void check_line(struct slice line)
{
	struct slice text = slice_head(line, line.len - 2);

	REQUIRE(line.len <= SMTP_LINE_SIZE && slice_ends(line, S("\r\n")));
	REQUIRE(!slice_has(text, '\r') && !slice_has(text, '\n') &&
		!slice_has(text, '\0'));
	REQUIRE(!slice_starts(text, S(".")) || slice_starts(text, S("..")));
}

/* Returns the length up to and with its end, or 0 if it has none. */
static size_t read_in_steps(struct slice all, size_t step, struct buf *out)
{
	struct smtp_lines lines = {0};
	struct refusal why;

	for (size_t at = 0; at < all.len; at += step) {
		struct slice part = slice_head(slice_skip(all, at), step);
		struct slice in = part, line;
		enum smtp_piece piece;

		while ((piece = smtp_lines_next(&lines, &in, &line, &why)) !=
		       SMTP_PIECE_NONE) {
			if (piece == SMTP_PIECE_END)
				return at + part.len - in.len;
			if (piece == SMTP_PIECE_FLAWED)
				continue;
			check_line(line);
			buf_put(out, line);
		}
		REQUIRE(in.len == 0);
	}
	return 0;
}

static size_t length_by_the_book(struct slice all)
{
	if (slice_starts(all, S(".\r\n")))
		return 3;
	for (size_t at = 0; at < all.len; at++)
		if (slice_starts(slice_skip(all, at), S("\r\n.\r\n")))
			return at + 5;
	return 0;
}

/* As a careless reader would: each @ in a From field is an address. */
static void check_header(struct slice message)
{
	static const struct slice sender = S_INIT(SENDER);
	static const struct smtp_terms terms = {.senders = {&sender, 1}};
	struct slice rest = message;
	struct refusal why;
	bool in_from = false;

	while (rest.len > 0 && !slice_starts(rest, S("\r\n")))
		slice_cut(&rest, '\n');
	rest = slice_head(message, message.len - rest.len);
	if (smtp_header_check(rest, &terms, &why) < 0)
		return;
	while (rest.len > 0) {
		struct slice line = slice_cut(&rest, '\n');

		if (line.ptr[0] > ' ')
			in_from = slice_starts_nocase(line, S("From:"));
		for (size_t i = 0; in_from && i < line.len; i++)
			REQUIRE(line.ptr[i] != '@' ||
				(i >= 3 &&
				 slice_starts_nocase(slice_skip(line, i - 3),
						     sender)));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_fini) struct buf whole = buf_new(3 * size);
	AUTO(buf_fini) struct buf split = buf_new(3 * size);
	struct slice in = slice_of(data, size);
	size_t len = length_by_the_book(in);

	REQUIRE(read_in_steps(in, size, &whole) == len);
	REQUIRE(read_in_steps(in, 1, &split) == len);
	REQUIRE(!whole.bad && slice_eq(buf_slice(&whole), buf_slice(&split)));
	check_header(buf_slice(&whole));
	return 0;
}
