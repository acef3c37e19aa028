/* Tells a protocol from a client's first bytes. Distrusts them. */
#pragma once

#include "base/host.h"

/* With this many bytes, sniff() has always decided. */
#define SNIFF_MAX (64 * KIB)

enum protocol {
	PROTOCOL_OTHER,
	PROTOCOL_HTTP1,
	PROTOCOL_HTTP2,
	PROTOCOL_TLS,
	PROTOCOL_BAD_TLS, /* its hello, or the name in it, is malformed */
};

struct greeting {
	enum protocol protocol;
	bool has_name;
	struct host name; /* SNI */
};

/*
 * False if more bytes could change the answer; *out is then the best guess.
 * Where other protocols are expected, "GET key" must not pass for HTTP, so it
 * takes a whole request line. Elsewhere a method and a space will do, and the
 * HTTP parser says what is wrong with the rest.
 */
MUST_CHECK bool sniff(struct slice bytes, bool expect_others,
		      struct greeting *out);
