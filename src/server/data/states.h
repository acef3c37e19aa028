/* What state sessions are in, which only the loop and the keepers know. */
#pragma once

#include "server/data/session.h"

/*
 * For then(): fills in the state of each of these rows in the call's answer,
 * which is one object or a page of them. Then runs next(), unless it is NULL,
 * as then() itself is run.
 */
void states_show(struct call *c, const struct session_row *rows,
		 void (*next)(struct call *c));

/* The same, at once, for an answer whose session has just been made. */
void states_show_new(struct call *c);
