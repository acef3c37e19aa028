/* Joins a command in a sandbox to our standard streams, over a WebSocket. */
#pragma once

#include <sys/ioctl.h>

#include "client/api.h"

struct attach_options {
	const char *sandbox;   /* its path */
	const json_t *session; /* as the API gives it, with its token */
	bool input;	       /* pass on standard input */
	bool signals;	       /* and those that would end us */
	bool terminal;	       /* it has one: make ours raw, if we have one */
	bool json;	       /* print the events, not the output */
	bool escape;	       /* show its output as our own messages are */
	bool detach;	       /* leave as soon as it runs */
};

/* Returns the status to exit with, or -1. Resumes a stream that is cut. */
MUST_CHECK int attach(struct api *a, const struct attach_options *options,
		      struct err *e);

/* Takes a new token for a session, which ends any attachment to it. */
MUST_CHECK int attach_renew(struct api *a, const char *sandbox, const char *id,
			    json_t **session, struct err *e);

/* Reserves the command that body describes, and attaches to it. */
MUST_CHECK int attach_new(struct api *a, const json_t *body,
			  struct attach_options options, struct err *e);

/* Of our terminal, or else 80 by 24. */
struct winsize attach_window(void);
