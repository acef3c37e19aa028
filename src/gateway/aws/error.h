/* A refusal as the error that an AWS client expects, so that it prints why. */
#pragma once

#include "gateway/refusal.h"
#include "http/session.h"

/* The form follows from the request, and the service if that is known. */
void aws_error_send(struct http_stream *guest, const struct http_msg *request,
		    struct slice service, const struct refusal *why);
