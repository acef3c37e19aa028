/*
 * What the operator says about the way out: where the guardrails are lifted,
 * what is redirected, the resolver and the proxy. Parsing and matching only.
 */
#pragma once

#include "base/cidr.h"

#define PROXY_LOGIN_MAX 1024

/* Some destinations. */
struct net_pattern {
	enum {
		PATTERN_ANY,
		PATTERN_NAME,
		PATTERN_BELOW, /* the name's subdomains */
		PATTERN_TREE,  /* the name and its subdomains */
		PATTERN_RANGE,
	} kind;
	struct host name;
	struct cidr range;
	uint16_t port; /* 0 for any */
};

struct net_patterns {
	struct net_pattern *items;
	size_t n;
};

struct net_redirect {
	struct net_pattern from;
	struct endpoint to; /* an empty host, or port 0, is left as it was */
};

struct net_proxy {
	struct endpoint at;		 /* port 0 if there is none */
	char login[PROXY_LOGIN_MAX + 1]; /* USER:PASSWORD, or empty */
};

/* A zeroed one lifts nothing, dials directly and asks the system's resolver. */
struct net_config {
	struct net_patterns grants, no_proxy, tls_waivers;
	struct net_redirect *redirects;
	size_t nredirects;
	struct net_proxy proxy;
	struct endpoint resolver; /* port 0 for the system's */
};

void net_config_fini(struct net_config *c);

/* HOST[:PORT], where HOST may be *.NAME, an address or a range. */
MUST_CHECK int net_add_grant(struct net_config *c, struct slice s,
			     struct err *e);
/* The same, for where a login may do without verified TLS. */
MUST_CHECK int net_add_tls_waiver(struct net_config *c, struct slice s,
				  struct err *e);
/* The same, or "*". As in NO_PROXY, a name stands for its subdomains too. */
MUST_CHECK int net_add_no_proxy(struct net_config *c, struct slice s,
				struct err *e);
/* HOST:PORT:ADDR:PORT, as in curl: any part may be empty. */
MUST_CHECK int net_add_redirect(struct net_config *c, struct slice s,
				struct err *e);
/* [http://][USER:PASSWORD@]HOST:PORT. An error quotes none of it. */
MUST_CHECK int net_set_proxy(struct net_config *c, struct slice s,
			     struct err *e);
/* ADDRESS[:PORT] */
MUST_CHECK int net_set_resolver(struct net_config *c, struct slice s,
				struct err *e);

/* Names match only names, and ranges only addresses. */
bool net_patterns_match(const struct net_patterns *list,
			const struct endpoint *ep);

/* How a destination is to be reached. */
struct net_route {
	struct endpoint target; /* after any redirection */
	bool vouched;		/* the operator chose its host */
	bool proxied;
};

struct net_route net_route(const struct net_config *c,
			   const struct endpoint *to);
