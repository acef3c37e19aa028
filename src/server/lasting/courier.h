/* Gives a keeper one of a round's orders, until there is a reply. */
#pragma once

#include "server/round.h"

/* Embedded in its owner. */
struct courier {
	struct reply *reply;
	void (*on_news)(void *owner);
	void *owner;
	struct resident_call *call;
	struct timer rest;
	bool is_policy;
	unsigned attempts;
};

/*
 * on_news() runs when *reply has come, or has been emptied so that the next
 * round gives the order again.
 */
void courier_init(struct courier *r, struct loop *loop, struct reply *reply,
		  void (*on_news)(void *owner), void *owner);
/* Does nothing for no order, or for the one that it was given last. */
void courier_give(struct courier *r, const struct resident *keeper,
		  const struct order *order);
void courier_cancel(struct courier *r);
