/*
 * The JSON of host actions. It is checked and then passed on as the text that
 * it was, so that no number loses a digit. Distrusts it. Link with jansson.
 */
#pragma once

#include "wire/action.h"

/* Whether text is one JSON value, with no key twice in an object. */
MUST_CHECK int action_json_check(struct slice text, struct err *e);

/*
 * The same for a request, which is an object whose name every JSON reader finds
 * in the same place.
 */
MUST_CHECK int action_json_name(struct slice request,
				char name[static ACTION_NAME_LEN + 1],
				struct err *e);
