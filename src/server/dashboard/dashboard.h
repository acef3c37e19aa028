/* The dashboard: the files of web/, and who may call the API from a page. */
#pragma once

#include "server/call.h"

struct web_file {
	const char *name; /* NULL ends the table */
	const char *type;
	struct slice content;
};

extern const struct web_file web_files[];

/* Whether a request from a browser is one that our own page has made. */
bool dashboard_is_caller(const struct call *c);
