/*
 * The databases that the operator has added, which --with takes like presets.
 * Each is a file in the state folder: a version, and a URL with no password.
 */
#pragma once

#include "command/cli.h"
#include "command/database_url.h"
#include "sandbox/settings.h"

#define DATABASE_NAME_LEN 40

/* Whether it can name a file, a secret, a host and a variable. */
bool database_name_is_valid(const char *name);

bool database_exists(const struct home *home, const char *name);

/* These take such a name. Without the file, removing is ERR_NOT_FOUND. */
MUST_CHECK int database_save(const struct home *home, const char *name,
			     const struct database *db, struct err *e);
MUST_CHECK int database_remove(const struct home *home, const char *name,
			       struct err *e);

/* Allows the database and logs in to it, with the secret of the same name. */
MUST_CHECK int database_add_rule(struct policy *p, const char *name,
				 const struct database *db, struct err *e);

/* Adds the --connect-to and --waive-tls that its URL stands for. */
MUST_CHECK int database_add_settings(struct settings *s,
				     const struct database *db, struct err *e);

/*
 * For a --with that is no preset: adds the rule of the saved database. If there
 * is none, fails and leaves *e as it is.
 */
MUST_CHECK int databases_extend_policy(struct policy *p, const char *name,
				       struct err *e);

/* Adds the settings of each saved database that a --with names. */
MUST_CHECK int databases_extend_settings(const struct cli_args *args,
					 struct settings *s, struct err *e);
