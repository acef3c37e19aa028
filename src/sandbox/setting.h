/* Private to the settings: what each one is, wherever its value came from. */
#pragma once

#include "sandbox/settings.h"

#define SETTINGS_MAX 64

struct setting {
	const char *key; /* as in config.yaml; NULL ends the table */
	int (*parse)(struct settings *s, const struct setting *row,
		     struct slice value, struct err *e);
	size_t offset;	   /* of its field in struct settings */
	uint64_t min, max; /* of a number; 0, for no limit, is always allowed */
	bool is_list, is_path;
	bool is_store; /* is quoted by no error, and handed to no program */
};

extern const struct setting setting_table[];

/* By key, or by flag. NULL if there is none. */
const struct setting *setting_find(struct slice name);

MUST_CHECK int setting_parse_database(struct settings *s,
				      const struct setting *row,
				      struct slice value, struct err *e);
MUST_CHECK int setting_parse_blobs(struct settings *s,
				   const struct setting *row,
				   struct slice value, struct err *e);
/*
 * Records those two in the state folder, or takes them from there. Refuses a
 * change that would leave data behind.
 */
MUST_CHECK int settings_settle_stores(struct settings *s, struct err *e);

/* Sets a value, or adds one to a list, and notes it in s->given. */
MUST_CHECK int setting_apply(struct settings *s, const struct setting *row,
			     struct slice value, struct err *e);
