/* One entry of an allow, deny or exemption list, and what it covers. */
#pragma once

#include "base/arena.h"
#include "base/cidr.h"

enum selector_kind {
	SELECT_IP,
	SELECT_CIDR,
	SELECT_DOMAIN,
	SELECT_WILDCARD,
	SELECT_KINDS,
};

/* What documents call each kind. */
extern const char *const selector_keys[SELECT_KINDS];

struct ports {
	const uint16_t *items; /* ascending */
	size_t count;	       /* 0 for every port */
};

struct methods {
	const struct slice *items;
	size_t count; /* 0 for every method */
};

struct selector {
	enum selector_kind kind;
	struct slice text; /* normalised; a wildcard's has its star */
	struct cidr range; /* of an ip or a cidr */
	struct ports ports;
	struct methods methods;
	struct slice path_prefix; /* empty for every path */
	const char *place;	  /* such as "egress.allow[2]" */
	unsigned line;		  /* 0 if it came from no file */
};

static inline bool selector_is_addr(const struct selector *s)
{
	return s->kind == SELECT_IP || s->kind == SELECT_CIDR;
}

/* Whether it can be enforced only by reading requests. */
static inline bool selector_narrows(const struct selector *s)
{
	return s->methods.count > 0 || s->path_prefix.len > 0;
}

/* Sets kind, text and range from what a user wrote. */
MUST_CHECK int selector_parse(enum selector_kind kind, struct slice text,
			      struct arena *arena, struct selector *out,
			      struct err *e);
/* The kind that text looks like, be it valid or not. */
enum selector_kind selector_guess(struct slice text);

/* A host with its length, measured once for a whole list. */
struct subject {
	const struct host *host; /* NULL for none, which nothing covers */
	struct slice text;
};

static inline struct subject subject_of(const struct host *host)
{
	return (struct subject){host,
				slice_str(host != NULL ? host->text : NULL)};
}

/* Names never cover addresses, nor addresses names. */
bool selector_has_host(const struct selector *s, const struct subject *host);
bool selector_has_port(const struct selector *s, uint16_t port);
/* Whether every host and port of inner belongs to outer. */
bool selector_includes(const struct selector *outer,
		       const struct selector *inner);
/* Whether some host and port belong to both. */
bool selector_overlaps(const struct selector *a, const struct selector *b);
