/*
 * The keeper's end of wire/control.h. Serves one connection at a time; others
 * wait in the socket's backlog. Peers are the operator's, and still bounded.
 */
#pragma once

#include "base/err.h"
#include "base/loop.h"
#include "base/slice.h"

struct control;

/* Unless it fails, it must lead to control_answer(), but not before it returns.
 */
typedef int control_handler(void *owner, struct slice policy, struct err *e);

/* Takes listener, from home_listen(). */
MUST_CHECK struct control *control_new(struct loop *loop, int listener,
				       control_handler *on_request,
				       void *owner);
/* NULL is harmless. */
void control_free(struct control *c);

/* Ends the request being served. e is NULL on success. */
void control_answer(struct control *c, const struct err *e);
