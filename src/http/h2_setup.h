/* Makes an nghttp2 session with our options, windows and limits. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "http/session.h"

/* Takes the callbacks. The caller opens each stream's window as it reads. */
MUST_CHECK nghttp2_session *h2_setup(enum http_role role,
				     nghttp2_session_callbacks *callbacks,
				     void *owner);
