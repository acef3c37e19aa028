/* Encodings that keep untrusted text inert wherever it is written. */
#pragma once

#include "base/buf.h"

/*
 * For a terminal: control characters, invalid UTF-8 and the characters that
 * reorder text become \xNN. At most four bytes come out for each that goes in.
 */
void text_printable(struct buf *out, struct slice s);

/* In place: each byte that is not part of valid UTF-8 becomes '?'. */
void text_mend_utf8(char *s);

/* How many of the first bytes are valid UTF-8. */
size_t text_utf8_span(struct slice s);

/* A JSON string with its quotes. Invalid UTF-8 becomes U+FFFD. */
void text_json(struct buf *out, struct slice s);

/* One word for a shell, in quotes if it needs them. */
void text_shell(struct buf *out, struct slice s);

/* Lower-case hexadecimal, and padded base64 (RFC 4648, section 4). */
void text_hex(struct buf *out, struct slice s);
void text_base64(struct buf *out, struct slice s);

/* Decodes base64, skipping white space. False if s is anything else. */
MUST_CHECK bool text_unbase64(struct buf *out, struct slice s);

/* The value of a hexadecimal digit, or -1. */
int text_hex_digit(uint8_t c);

/* For any part of a URL: %XX for all but what RFC 3986 leaves unreserved. */
void text_percent(struct buf *out, struct slice s);

/* Decodes each %XX once. Anything else, a stray % too, is copied. */
void text_unpercent(struct buf *out, struct slice s);
