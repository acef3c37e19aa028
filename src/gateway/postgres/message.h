/* Whole messages of PostgreSQL's protocol 3.0. Distrusts what it reads. */
#pragma once

#include "base/buf.h"
#include "base/reader.h"

#define PG_VERSION 0x00030000
#define PG_CANCEL_CODE 80877102
#define PG_TLS_CODE 80877103
#define PG_GSS_CODE 80877104

#define PG_LENGTH_LEN 4 /* a message's length counts itself */
#define PG_KEY_LEN 8	/* what cancels a query: a process id and a secret */
#define PG_SQLSTATE_LEN 5

enum pg_type {
	PG_AUTHENTICATION = 'R',
	PG_DATA_ROW = 'D',
	PG_ERROR = 'E',
	PG_KEY_DATA = 'K',
	PG_NEGOTIATE = 'v',
	PG_NOTICE = 'N',
	PG_PARAMETER = 'S',
	PG_READY = 'Z',
	PG_SASL_RESPONSE = 'p',
};

struct pg_message {
	uint8_t type;
	struct slice body;
};

/*
 * Returns 1 and takes a message from *in; 0 if it is not all there; -1 if its
 * length is impossible, or its body is longer than max.
 */
MUST_CHECK int pg_take_message(struct slice *in, size_t max,
			       struct pg_message *out);
/* Up to a NUL, which is taken too. */
struct slice pg_take_string(struct reader *r);

/* An ErrorResponse's code; empty unless it has the form of one. */
struct slice pg_sqlstate(struct slice error);

/* What comes before a body of that length. */
void pg_put_head(struct buf *out, uint8_t type, size_t body_len);
void pg_put_message(struct buf *out, uint8_t type, struct slice body);
void pg_put_string(struct buf *out, struct slice s);

/* A FATAL ErrorResponse, or a NoticeResponse. The hint may be empty. */
void pg_put_report(struct buf *out, enum pg_type type, const char *sqlstate,
		   const char *text, const char *hint);
