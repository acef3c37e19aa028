/*
 * A message, from the guest's DATA to its end. It is read into lines and
 * written anew, so that no server can find it to end anywhere else. Distrusts
 * every byte.
 */
#pragma once

#include "gateway/refusal.h"
#include "policy/kind_smtp.h"

#define SMTP_LINE_LEN 998 /* RFC 5322, 2.1.1 */
#define SMTP_HEADER_MAX (128 * KIB)
/* The most that a line comes out as. */
#define SMTP_LINE_SIZE (SMTP_LINE_LEN + sizeof(".\r\n") - 1)

/* Zeroed at the start of a message. */
struct smtp_lines {
	uint8_t line[SMTP_LINE_SIZE];
	size_t len;
	bool after_cr;	     /* which is not in the line */
	bool after_bare_end; /* of the line before */
	bool too_long, has_nul;
};

enum smtp_piece {
	SMTP_PIECE_NONE, /* more has to come */
	SMTP_PIECE_LINE,
	SMTP_PIECE_FLAWED, /* a line that may not be sent */
	SMTP_PIECE_END,
};

/*
 * Takes a piece from *in. Only CRLF.CRLF is the end; a bare CR or LF just ends
 * a line. *line has its dot stuffed and a CRLF, and lasts until the next call.
 */
MUST_CHECK enum smtp_piece smtp_lines_next(struct smtp_lines *s,
					   struct slice *in, struct slice *line,
					   struct refusal *why);

/*
 * Judges the lines that come before the first empty one. Returns how many From
 * fields they have, which is 0 or 1; or -1.
 */
MUST_CHECK int smtp_header_check(struct slice header,
				 const struct smtp_terms *terms,
				 struct refusal *why);
