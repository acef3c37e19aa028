/*
 * A template's files, in memory. Layers are applied here and not on the disk,
 * so no path or link in an archive is ever resolved by the kernel.
 */
#pragma once

#include <sys/stat.h>

#include "base/arena.h"
#include "builder/allowance.h"

#define TREE_DEPTH_MAX 200

struct node {
	mode_t mode; /* with its type */
	uint32_t uid, gid, mtime;
	uint64_t size;
	/* A link's target, with a NUL after it, or a file that we wrote. */
	struct slice text;
	/* Or else a file is this entry of this unpacked layer. */
	int layer;
	uint32_t number;
	/* Of a folder. */
	void *children;
	struct node *parent;
	unsigned depth;
	/* For whoever writes the block form. */
	uint32_t inode, links;
	struct node *older; /* every node is on one list */
};

struct tree {
	struct node *root;
	struct node *newest;
	uint64_t count;	     /* of nodes ever made */
	uint64_t text_bytes; /* of the names and links ever kept */
	struct allowance allowance;
	struct arena arena;
};

void tree_init(struct tree *t, struct allowance allowance);
void tree_fini(struct tree *t);

/*
 * Applies a layer, given as its encoded entries and the folder of its files,
 * which must outlive the tree. Each entry, and each folder that one implies, is
 * charged to the tree's allowance, however often the layer has been applied.
 */
MUST_CHECK int tree_apply(struct tree *t, struct slice entries, int layer,
			  struct err *e);

/* Follows links, as a process with the tree for its root would. Or NULL. */
struct node *tree_find(struct tree *t, struct slice path);

/* The child itself, or NULL. */
struct node *tree_child(const struct node *folder, struct slice name);
/* A new node of root's, in place of whatever had the name. */
struct node *tree_put(struct tree *t, struct node *folder, struct slice name,
		      mode_t mode);

/* Visits the children in order of name, until a visit fails. */
MUST_CHECK int tree_each(const struct node *folder,
			 int (*visit)(void *arg, const char *name,
				      struct node *child, struct err *e),
			 void *arg, struct err *e);
