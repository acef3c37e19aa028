/* Git's settings files, as in git-config(1). A checkout may be anyone's. */
#pragma once

#include "base/buf.h"

#define GIT_CONFIG_MAX (4 * MIB)

struct git_setting {
	const char *section, *key; /* in lower case */
	const char *subsection;	   /* or NULL */
	const char *value;	   /* NULL for a bare key */
};

typedef void git_setting_visitor(void *arg, const struct git_setting *s);

/* Stops at the first thing that git would refuse too. */
void git_config_each(struct slice text, git_setting_visitor *visit, void *arg);

/*
 * Writes only the settings that are known to hold no credential, and URLs
 * without theirs. Returns whether it left out what looks like one.
 */
bool git_config_clean(struct slice text, struct buf *out);
