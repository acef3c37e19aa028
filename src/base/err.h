/*
 * Errors. A function that can fail returns 0 or -1 and fills its caller's
 * struct err; each caller may add context; whoever handles it reports it once.
 * The text may quote untrusted input, and never a secret.
 */
#pragma once

#include "base/cdefs.h"

enum err_code {
	ERR_FAILED,	 /* anything that no caller tells apart */
	ERR_INVALID,	 /* bad input */
	ERR_NOT_FOUND,	 /* the named thing does not exist */
	ERR_DENIED,	 /* a policy or a guardrail said no */
	ERR_LIMIT,	 /* a stated limit was passed */
	ERR_TIMEOUT,	 /* a deadline passed */
	ERR_UNAVAILABLE, /* may work if tried again */
};

struct err {
	enum err_code code;
	int sys; /* errno, or 0 */
	char text[768];
};

/* These fill or extend *e. Text that does not fit is cut. */
void err_fill(struct err *e, enum err_code code, const char *fmt, ...)
	PRINTF(3, 4);
void err_fill_sys(struct err *e, const char *fmt, ...) PRINTF(2, 3);
void err_prefix(struct err *e, const char *fmt, ...) PRINTF(2, 3);

/* The same as expressions worth -1, in a form that analysers can follow. */
#define err_set(e, code, ...) (err_fill(e, code, __VA_ARGS__), -1)
/* "text: strerror(errno)" */
#define err_sys(e, ...) (err_fill_sys(e, __VA_ARGS__), -1)
/* "text: what *e said before", keeping its code. */
#define err_wrap(e, ...) (err_prefix(e, __VA_ARGS__), -1)
