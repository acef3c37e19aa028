/*
 * Which of a sandbox's changes may reach the host. Names and contents are the
 * sandbox's. Case is ignored where the host's file system might ignore it.
 */
#pragma once

#include "workspace/stream.h"
#include "workspace/survey.h"

/* What a folder is to git. */
enum zone {
	ZONE_WORK,
	ZONE_GIT,     /* a repository's own: only known names pass */
	ZONE_INFO,    /* its info */
	ZONE_DATA,    /* its refs, logs and the like */
	ZONE_OBJECTS, /* which are only ever added to */
	ZONE_NESTED,  /* may hold repositories at any depth */
};

struct filter {
	struct survey *survey;
	struct strings masked; /* relative, besides the terms' globs */
};

/* Why a change is held back, in words. Compare the pointers. */
extern const char HELD_HIDDEN[], HELD_GIT[], HELD_GIT_OTHER[],
	HELD_REPOSITORY[], HELD_LINK[];

/* Why not, or NULL. ITEM_REMOVED stands for anything that is to go. */
const char *filter_judge(const struct filter *f, enum zone zone,
			 const char *path, enum archive_item kind);
/* In a repository: locks, samples and bookkeeping, of no use on the host. */
bool filter_is_litter(const char *name);

/* Of a folder in `zone`. `host` is the host's of that name, or -1. */
enum zone filter_zone(enum zone zone, const char *name, int host);
/* Whether a folder of the host's, in its own zone, is a repository. */
bool filter_is_repository(enum zone zone, int host);
/* What git needs to take a folder for one; and what it would then obey. */
bool filter_has_head(int host);
bool filter_has_settings(int host);
/* Whether the entry could make a repository of the folder that it is in. */
bool filter_is_head(const struct entry *n, int content);

/* Whether a link at `path` stays in the workspace, and off what is held. */
bool filter_link_stays(const struct filter *f, int root, const char *path,
		       const char *target);
