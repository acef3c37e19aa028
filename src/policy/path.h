/*
 * Where a request's path may lead. The guest wrote it, and it is forwarded byte
 * for byte to a server whose habits are unknown: one that may decode it any
 * number of times, take \ for /, drop ;parameters, merge slashes and resolve
 * dot segments, in any order. Each such result is a "reading" of the path.
 */
#pragma once

#include "base/slice.h"

#define PATH_SAFE_MAX 2048
#define PATH_DECODED_MAX (8 * KIB)

struct path {
	struct slice raw; /* without the query */
	/* Decoded to the end. A separator that was not sent as / is a \. */
	struct slice decoded;
	bool plain;   /* nothing to decode, merge or resolve */
	bool opaque;  /* its readings cannot be told */
	bool climbs;  /* some reading has a .. segment */
	bool tangled; /* some reading drops a segment that has a name */
	uint8_t room[PATH_DECODED_MAX];
};

/* *out borrows target, and must not be copied. */
void path_read(struct slice target, struct path *out);

/*
 * Whether the path as sent may carry a credential, or be a prefix: it starts
 * with /, is not too long, and has no \, #, NUL, // or dot segment.
 */
bool path_is_safe(const struct path *p);

/*
 * Both compare whole segments with a prefix that is safe and has no %, and err
 * towards refusing the request. The first, for what a rule grants, says that
 * every reading lies under the prefix. The second, for what a rule denies, says
 * that some reading may, whatever its case.
 */
bool path_stays_under(const struct path *p, struct slice prefix);
bool path_may_reach(const struct path *p, struct slice prefix);
