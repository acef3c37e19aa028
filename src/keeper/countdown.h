/* A timer that stands still while the sandbox does. */
#pragma once

#include "base/loop.h"

struct countdown {
	struct timer timer; /* for timer_init() */
	bool held;
	uint64_t left_ms; /* while it is held; 0 if it is not set */
};

/* As those of a timer. */
void countdown_start(struct countdown *c, uint64_t after_ms);
void countdown_stop(struct countdown *c);

/* 0 only if it is not set. */
uint64_t countdown_left_ms(const struct countdown *c);

/* Idempotent. */
void countdown_hold(struct countdown *c, bool held);
