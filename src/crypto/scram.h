/*
 * The client's side of SCRAM-SHA-256 (RFC 5802 and 7677), with no I/O.
 * Distrusts the server: no error quotes it.
 */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#define SCRAM_KEY_LEN 32
#define SCRAM_MESSAGE_MAX (2 * KIB)
/* Fewer would make a proof cheap to guess from, and more would stall a loop. */
#define SCRAM_ITERATIONS_MIN 4096
#define SCRAM_ITERATIONS_MAX 600000

/* The flags of RFC 5802, 7. */
enum scram_binding {
	SCRAM_CANNOT_BIND = 'n',
	/* A server that did offer it knows from this that it was impersonated.
	 */
	SCRAM_NOT_OFFERED = 'y',
	SCRAM_BOUND = 'p',
};

struct scram_start {
	struct slice user;  /* with no comma or equals sign */
	struct slice nonce; /* fresh, and printable with no comma */
	enum scram_binding binding;
	struct slice
		end_point; /* if bound: the certificate's hash (RFC 5929) */
};

/* One exchange. Zeroed, it may be given to scram_fini(). */
struct scram {
	struct buf channel; /* what c= encodes */
	struct buf said;    /* AuthMessage, so far */
	size_t nonce_len;
	uint8_t signature[SCRAM_KEY_LEN]; /* that the server owes */
	bool proved;
};

/* Spares the next login the stretching of the same password. Zeroed at first.
 */
struct scram_memo {
	uint8_t tag[SCRAM_KEY_LEN], salted[SCRAM_KEY_LEN];
	uint64_t iterations;
};

/* Appends the client's first message. */
void scram_begin(struct scram *s, const struct scram_start *start,
		 struct buf *out);
void scram_fini(struct scram *s);

/* Answers the server's first message. The password is not normalised. */
MUST_CHECK int scram_prove(struct scram *s, struct slice challenge,
			   struct slice password, struct scram_memo *memo,
			   struct buf *out, struct err *e);

/* Whether the server's last message shows that it knows the password. */
MUST_CHECK int scram_verify(const struct scram *s, struct slice outcome,
			    struct err *e);
