/* Printing a server's lists. Distrusts what it prints. */
#pragma once

#include "client/api.h"

struct column {
	const char *title; /* NULL ends a table */
	const char *field; /* a string or an integer */
	size_t width;
};

/* Every page of the list: a row for each item, or with --json one array. */
MUST_CHECK int table_print(struct api *a, const char *path,
			   const struct column *columns, struct err *e);
