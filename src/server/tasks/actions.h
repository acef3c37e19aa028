/*
 * The server's end of wire/action.h: takes host actions from keepers, and has
 * the application answer each, by a webhook or on a task's stream. Nothing is
 * stored, so nothing is ever delivered twice. The request is a guest's.
 */
#pragma once

#include "server/call.h"

#define ACTION_ID_PREFIX "act_"

/* A stream that takes a sandbox's actions, unless that has a webhook. */
struct action_stream {
	LIST_ENTRY(action_stream) link;
	const char *sandbox_id; /* NULL while it is idle */
	/* The event is JSON on one line. False if there is no room for it. */
	bool (*deliver)(struct action_stream *s, struct slice event);
};

/* sandbox_id must last until the close, which is harmless when idle. */
void action_stream_open(struct action_stream *s, struct server *server,
			const char *sandbox_id,
			bool (*deliver)(struct action_stream *s,
					struct slice event));
void action_stream_close(struct action_stream *s);

/* The then() of the route by which the application answers such an event. */
void actions_answer(struct call *c);
