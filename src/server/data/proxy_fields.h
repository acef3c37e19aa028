/*
 * What may pass between a caller and a server in a sandbox. That server is
 * hostile: it learns no credential, and has no power over the API's origin.
 */
#pragma once

#include "http/msg.h"

/* Copies the fields that the guest may see, borrowing from `from`. */
void proxy_request_fields(const struct http_msg *from, struct slice token,
			  struct http_msg *to);

/* The same the other way, into to's arena. prefix is the proxy's own path. */
void proxy_response_fields(const struct http_msg *from, struct slice prefix,
			   struct http_msg *to);
/* The same for an answer that has an origin to itself, and so may use it. */
void proxy_site_fields(const struct http_msg *from, struct http_msg *to);

/* Whether a request's field is meant for us, whoever else may see the rest. */
bool proxy_is_of_hop(struct slice name);
