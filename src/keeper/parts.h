/* A resident keeper's running sandbox. Whoever is given these only borrows. */
#pragma once

#include "keeper/broker.h"
#include "keeper/control.h"

struct parts {
	const struct context *ctx;
	struct runtime *runtime;
	struct link *link;
	struct broker *broker;
	struct control *control;
	struct jobs *jobs;
};
