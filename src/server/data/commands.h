/* The routes that make a session which runs a command. */
#pragma once

#include "server/call.h"

/* Each is a work(), and has commands_reserve() for its then(). */
MUST_CHECK int commands_create(struct call *c);
MUST_CHECK int commands_create_process(struct call *c);
MUST_CHECK int commands_create_terminal(struct call *c);
void commands_reserve(struct call *c);
