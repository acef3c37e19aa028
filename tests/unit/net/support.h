/* Destinations and settings from text that is known to be good. */
#pragma once

#include "net/config.h"
#include "unit/unit.h"

typedef int net_setter(struct net_config *c, struct slice s, struct err *e);

static inline struct endpoint endpoint_of(const char *text)
{
	struct endpoint ep = {0};
	struct err e;

	if (endpoint_parse(slice_str(text), 443, &ep, &e) < 0)
		fail_msg("%s", e.text);
	return ep;
}

static inline struct addr addr_of(const char *text)
{
	struct addr a = {0};

	if (!addr_parse(slice_str(text), &a))
		fail_msg("%s is not an address", text);
	return a;
}

static inline void configure(struct net_config *c, net_setter *set,
			     const char *text)
{
	struct err e;

	if (set(c, slice_str(text), &e) < 0)
		fail_msg("%s: %s", text, e.text);
}
