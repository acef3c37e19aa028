/* Takes each request from its head to its answer: see server/route.h. */
#pragma once

#include "server/call.h"

/*
 * For a session's on_request(). Sets *known, for as long as the stream lasts,
 * once the caller has proved to be one of ours.
 */
void dispatch(struct server *s, struct http_stream *stream,
	      struct http_msg *head, const struct err *fault, bool *known,
	      bool relayed);

/* Breaks off each call that is resumable, now or when it is held. */
void dispatch_drain(struct server *s);
/* Breaks off some call that is held. False if none is. */
bool dispatch_end_one(struct server *s);
