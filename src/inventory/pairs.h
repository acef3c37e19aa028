/*
 * The names and values in a file of settings. Distrusts the text, and refuses
 * none: what cannot be read as a pair is passed over.
 */
#pragma once

#include "base/arena.h"

struct pair {
	struct pair *next;
	struct slice section; /* between [ and ]; or a login's host */
	struct slice key;
	struct slice raw;   /* the value where it lies, without its quotes */
	struct slice value; /* what that stands for */
	bool commented;	    /* out */
	bool expands;	    /* it has ${NAME} where that counts */
};

/* Each gives them in order. They live in the arena, and borrow the text. */

/* .env, shell, INI, TOML and YAML: KEY=VALUE or KEY: VALUE on a line. */
struct pair *pairs_of_lines(struct slice text, struct arena *arena);
/* Every member that is a string, at any depth. */
struct pair *pairs_of_json(struct slice text, struct arena *arena);
/* The passwords, each under the key "password". */
struct pair *pairs_of_netrc(struct slice text, struct arena *arena);
struct pair *pairs_of_pgpass(struct slice text, struct arena *arena);
/* The whole text, under the key "token". */
struct pair *pairs_of_token(struct slice text, struct arena *arena);
