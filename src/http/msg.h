/*
 * The one form of a head, or of trailers, whichever version carried it. Framing
 * and hop-by-hop fields are not among its fields: decoding turns them into the
 * members below, and encoding makes them anew. Distrusts every byte.
 */
#pragma once

#include "base/arena.h"
#include "base/err.h"

/* What a peer may send in one head, or as trailers. */
#define HTTP_HEAD_MAX (64 * KIB)
#define HTTP_FIELDS_MAX 256
/* What we may send: that, and all the credentials that can be added. */
#define HTTP_ENCODED_MAX (8 * HTTP_HEAD_MAX)

struct http_field {
	struct slice name; /* in the case that it was sent in */
	struct slice value;
	bool secret; /* kept out of compression tables */
};

/* A zeroed message is empty. Its slices live in its arena, or for ever. */
struct http_msg {
	/*
	 * A request's. The authority is never taken from Host, a plain field.
	 */
	struct slice method, scheme, authority, target;
	/* A response's; the reason may be empty. */
	uint16_t status;
	struct slice reason;

	bool has_body;
	bool has_length; /* the answer to HEAD may have one and no body */
	uint64_t length;
	bool websocket; /* asks for that upgrade, or grants it */
	bool takes_trailers;

	struct http_field *fields;
	size_t nfields, room;
	struct arena arena;
};

/* Wipes and empties the message. */
void http_msg_fini(struct http_msg *m);

/* A copy that can be added to, and then wiped, without touching m. */
struct http_msg http_msg_borrow(const struct http_msg *m);

/* Appends a field, which must be valid. Does not copy the bytes. */
struct http_field *http_add(struct http_msg *m, struct slice name,
			    struct slice value);
/*
 * The same for a peer's field: ERR_INVALID if malformed, ERR_LIMIT if too many.
 */
MUST_CHECK int http_add_checked(struct http_msg *m, struct slice name,
				struct slice value, struct err *e);

/* The next field of that name after `after`, which is NULL for the first. */
struct http_field *http_next(const struct http_msg *m, struct slice name,
			     const struct http_field *after);
/* The first field's value; empty if there is none. */
struct slice http_value(const struct http_msg *m, struct slice name);
/* Whether any field of that name lists the token, in any case. */
bool http_lists(const struct http_msg *m, struct slice name,
		struct slice token);

void http_remove(struct http_msg *m, struct slice name);
void http_remove_if(struct http_msg *m,
		    bool (*unwanted)(struct slice name, const void *arg),
		    const void *arg);

/*
 * The last step of decoding a head or trailers: checks a request's method and
 * target, and takes out the fields that belong to one hop.
 */
MUST_CHECK int http_msg_seal(struct http_msg *m, struct err *e);

/* RFC 9110, 5.6.2 and 5.5. */
bool http_is_token(struct slice s);
bool http_is_value(struct slice s);

static inline bool http_is_interim(const struct http_msg *m)
{
	return m->status >= 100 && m->status < 200 && !m->websocket;
}

/* The usual phrase for a status, or an empty one. */
struct slice http_reason(uint16_t status);
