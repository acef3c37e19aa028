/*
 * The one way to a host that a guest or a caller has named. It looks the name
 * up, checks every answer, and connects only to addresses that it has checked.
 * One forbidden answer refuses the whole name.
 *
 * Through a proxy, the proxy picks the address. What our own resolver says of
 * the name is still checked, but a name that it does not know is passed on.
 */
#pragma once

#include "base/loop.h"
#include "net/config.h"

#define DIAL_MS 25000

struct dialler;
struct dial;

/* config must outlive the dialler. */
MUST_CHECK struct dialler *dialler_new(struct loop *loop,
				       const struct net_config *config);
/* Free its dials first. NULL is harmless. */
void dialler_free(struct dialler *d);

struct dial_result {
	int fd; /* connected and non-blocking, for the handler to take; or -1 */
	/*
	 * That was connected to, the proxy's if any, or else at fault; or "".
	 */
	char address[INET6_ADDRSTRLEN];
	/* Whether fd leads straight to an address that was checked: to this. */
	bool checked;
	struct addr peer;
	/*
	 * The rest describe a failure. ERR_DENIED is a refusal, by this rule.
	 */
	struct err error;
	const char *rule;
	char remedy[ENDPOINT_TEXT_SIZE + 64];
};

struct dial_ops {
	/*
	 * Optional: the caller's own rule against an address, or NULL. Asked
	 * before connecting, and again before the socket is handed over.
	 */
	const char *(*denies)(void *owner, const struct addr *a, uint16_t port);
	/* Runs once, from the loop, within DIAL_MS. May free the dial. */
	void (*on_done)(void *owner, struct dial_result *r);
};

/* ops must outlive the dial, which the caller frees. */
MUST_CHECK struct dial *dial_start(struct dialler *dialler,
				   const struct endpoint *to,
				   const struct dial_ops *ops, void *owner);
/* Cancels it if it is under way. NULL is harmless. */
void dial_free(struct dial *d);
