/*
 * Package indexes, from what pip, npm and apt print. That may hold passwords,
 * which nothing here passes on or quotes.
 */
#pragma once

#include "base/arena.h"
#include "base/url.h"

#define INDEXES_MAX 128

enum index_kind {
	INDEX_PIP,
	INDEX_PIP_EXTRA,
	INDEX_NPM, /* its label is the setting: registry, or @scope:registry */
	INDEX_APT, /* its label is the suite and the component */
};

struct index {
	enum index_kind kind;
	struct slice label, text; /* the latter may hold a password */
};

/* Starts zeroed. What does not fit is dropped, and noted. */
struct indexes {
	struct index items[INDEXES_MAX];
	size_t count;
	bool overflowed;
	/* The index that pip has built in, and the host of its files. */
	struct slice pip_default, pip_files;
	struct arena arena;
};

void indexes_fini(struct indexes *list);

/*
 * These read `pip config list`, with a section "default" of our own,
 * `npm config list --json`, and `apt-get indextargets` in this format.
 */
#define INDEXES_APT_FORMAT "$(REPO_URI) $(RELEASE) $(COMPONENT)"
void indexes_read_pip(struct indexes *list, struct slice report);
void indexes_read_npm(struct indexes *list, struct slice report);
void indexes_read_apt(struct indexes *list, struct slice report);

/*
 * An index's URL without its user and password, in the arena. False if it is
 * not HTTP, or a login might be left in it.
 */
MUST_CHECK bool index_url(struct slice text, struct arena *arena,
			  struct url *out, bool *had_login);
