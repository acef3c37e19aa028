/* Making a template's forms from its layers, which are distrusted. */
#pragma once

#include "image/shelf.h"

/* Adds to the template's folder each form that is asked for and missing. */
MUST_CHECK int derive(int shelf, int template, const struct errand *errand,
		      struct err *e);
