/* JSON from and for a server. Distrusts what it reads and prints. */
#pragma once

#include <jansson.h>

#include "command/cli.h"

/* An object's string, or "" if it has none of that name. */
const char *text_of(const json_t *object, const char *name);

/* A new string. Fails, naming what, unless text is UTF-8. */
MUST_CHECK int text_new(struct slice text, const char *what, json_t **out,
			struct err *e);
/* Sets a member to such a string. A NULL text sets nothing. */
MUST_CHECK int text_set(json_t *object, const char *name, const char *text,
			struct err *e);

/* Sets a member to an object made of a repeatable option's NAME=VALUE. */
MUST_CHECK int pairs_set(json_t *object, const char *name,
			 const struct cli_args *args, const char *option,
			 struct err *e);

/* Sets a member to an option's duration, rounded up to seconds, if it is given.
 */
MUST_CHECK int duration_set(json_t *object, const char *name,
			    const struct cli_args *args, const char *option,
			    struct err *e);

/* Prints a line of JSON that is all ASCII, and so safe for a terminal. */
MUST_CHECK int print_json(const json_t *value, struct err *e);
/* Prints a line of a server's text. */
MUST_CHECK int print_text(const char *text, struct err *e);
