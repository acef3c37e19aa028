/*
 * One HTTP/1.1 request on a socket of its own, and its whole answer. It is sent
 * at most once, and no redirect is followed. Distrusts whatever answers.
 */
#pragma once

#include "http/session.h"

struct single;

struct single_request {
	const struct http_msg *head;
	struct slice body;
	SSL *ssl; /* taken; NULL for plain HTTP */
	size_t answer_max;
};

struct single_answer {
	const struct err *error; /* if there was none, or none whole */
	bool sent;		 /* the server may have the request */
	uint16_t status;
	struct slice body; /* wiped afterwards */
};

/* A client's context that trusts these roots, in PEM, and so far no others. */
MUST_CHECK SSL_CTX *single_tls_new(struct slice roots);

/*
 * Takes fd, which is connected. The head and the body must last until
 * single_free(). on_answer runs once, from the loop, and may call that. There
 * is no deadline but the owner's.
 */
MUST_CHECK struct single *
single_start(struct loop *loop, int fd, const struct single_request *r,
	     void (*on_answer)(void *owner, const struct single_answer *a),
	     void *owner);
/* Cancels it if it is under way. NULL is harmless. */
void single_free(struct single *s);
