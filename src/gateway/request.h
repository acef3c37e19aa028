/*
 * What is taken out of an allowed request: the guest's own credentials, fields
 * that would make the server do something other than what was judged, and
 * offers of encodings that the scrubber cannot read. Distrusts the request.
 */
#pragma once

#include "http/msg.h"
#include "policy/policy.h"

/* How a request and its response are handled. It outlives the policy. */
struct treatment {
	bool narrowed, guarded; /* as in struct decision */
	bool scrubbed;
	bool carries_secret;
};

/*
 * For a head or for trailers. `host` is what the connection is for. Unless it
 * is NULL, `removed` gets the names of the credentials and overrides that go.
 */
void request_clean(struct http_msg *m, const struct treatment *t,
		   const struct policy *p, const struct host *host,
		   struct buf *removed);

/* Removes every field that a server could take for this one. */
void request_remove(struct http_msg *m, const char *name);
