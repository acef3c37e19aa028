#include "keeper/countdown.h"

void countdown_start(struct countdown *c, uint64_t after_ms)
{
	if (c->held)
		c->left_ms = MAX(after_ms, 1);
	else
		timer_start(&c->timer, after_ms);
}

void countdown_stop(struct countdown *c)
{
	timer_stop(&c->timer);
	c->left_ms = 0;
}

uint64_t countdown_left_ms(const struct countdown *c)
{
	if (!timer_running(&c->timer))
		return c->left_ms;
	return MAX(timer_left_ms(&c->timer), 1);
}

void countdown_hold(struct countdown *c, bool held)
{
	uint64_t left_ms = countdown_left_ms(c);

	countdown_stop(c);
	c->held = held;
	if (left_ms > 0)
		countdown_start(c, left_ms);
}
