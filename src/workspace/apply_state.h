/* What apply.c and remove.c share. */
#pragma once

#include "workspace/apply.h"
#include "workspace/ledger.h"

struct applier {
	const struct apply_order *order;
	struct stream in;
	struct writer held;
	struct ledger ledger;
	struct summary *summary;
	struct strings links; /* that were made, by their places */
	struct arena arena;
	char *draft; /* the name of a file that is being written */
	struct err *e;
};

/* What became of the files in a repository's own folder. */
struct repository {
	char *index_copy; /* the sandbox's, if the host's has changed too */
	bool head_moved;  /* by the sandbox alone */
	bool packs_differ;
};

struct folder_pair {
	struct folder_pair *parent;
	const char *name;
	char *path;  /* in the sandbox */
	char *place; /* on the host: the same, unless it was in conflict */
	int host;    /* or -1 */
	enum zone zone;
	const char *held;	       /* why all in it is, or NULL */
	struct repository *repository; /* or NULL */
	bool opaque;  /* it has nothing that the archive does not list */
	bool moved;   /* so the host's old files are new here */
	bool in_held; /* it has been begun in that archive */
};

void folder_pair_fini(struct folder_pair *f);
/* Sets the zone and the repository of a folder that has its host. */
void folder_pair_learn(const struct applier *a, struct folder_pair *f);

/* Whether the host's file is as the sandbox found it, or as we left it. */
bool apply_is_untouched(struct applier *a, const struct folder_pair *in,
			const struct ledger_line *line, const struct stat *st);
/* Puts the draft in an untouched file's place, or nothing. -1 and errno. */
MUST_CHECK int apply_displace(struct applier *a, int dir, const char *name,
			      const char *draft);
/* Whether a folder was renamed since, as far as its times tell. */
bool apply_was_moved(const struct applier *a, const struct ledger_line *line,
		     const struct stat *st);
void apply_count(struct applier *a, const struct folder_pair *in,
		 enum outcome o, const char *place);
/* Reports errno. */
void apply_fail(struct applier *a, const char *place);

/* Removes all of it that may go. Returns whether the name is free, or -1. */
MUST_CHECK int remove_entry(struct applier *a, struct folder_pair *in,
			    const char *name);
/* The same for all but `kept`, which is sorted. */
MUST_CHECK int remove_others(struct applier *a, struct folder_pair *in,
			     const struct strings *kept);
/* What an earlier write-back brought, and the sandbox has removed since. */
MUST_CHECK int remove_unseen(struct applier *a);
/* A link that leads out only through one that came after it. */
void remove_leaving_links(struct applier *a);
