/*
 * GET over HTTPS, from one host and those that its answers lead to, subject to
 * the guardrails. libcurl speaks the
 * protocols, on sockets from our own dialler. Blocks. Distrusts every answer.
 */
#pragma once

#include "builder/registry/challenge.h"
#include "net/config.h"
#include "policy/policy.h"

#define WEB_URL_MAX (16 * KIB)

struct web_options {
	const struct net_config *net;
	struct slice roots; /* PEM, besides this machine's */
	bool trust_home;    /* the operator has named it: no guardrails there */
	bool plain_http;    /* http:// may be used */
	uint64_t stall_ms;  /* the longest that a server may be silent */
	/* Must allow each request, and gives it no credential; or NULL. */
	const struct policy *policy;
};

struct web_request {
	const char *url;
	const char *accept; /* or NULL */
	/* The field's value, or empty. It goes only to the URL's own origin. */
	struct slice authorization;
	/* Takes the body of a 200, piece by piece, and bounds it. */
	int (*on_data)(void *owner, struct slice data, struct err *e);
	void *owner;
};

struct web_answer {
	long status;
	struct challenge challenge; /* if from the URL's own origin */
};

struct web;

/* home is a URL on the first host. options is borrowed. */
MUST_CHECK int web_new(const struct web_options *options, const char *home,
		       struct web **out, struct err *e);
/* NULL is harmless. */
void web_free(struct web *w);

/* Follows redirects. An error quotes no URL's path: it may be a credential. */
MUST_CHECK int web_get(struct web *w, const struct web_request *r,
		       struct web_answer *out, struct err *e);
