/*
 * Layers, as lines of "KIND PATH LINK" with an empty line between them, and the
 * same bytes as what a subverted unpacker might list. Whatever tree comes out
 * has only names that stay in their folder.
 */
#include "builder/fittings.h"
#include "fuzz/fuzz.h"

#define NODES_MAX 2000
#define NO_FOLDER 1000000 /* a descriptor that is not open */

static int check_node(void *arg, const char *name, struct node *node,
		      struct err *e)
{
	const struct node *folder = arg;

	REQUIRE(S_ISDIR(folder->mode) && folder->depth <= TREE_DEPTH_MAX);
	REQUIRE(name[0] != '\0' && strchr(name, '/') == NULL &&
		strlen(name) <= NAME_MAX);
	REQUIRE(strcmp(name, ".") != 0 && strcmp(name, "..") != 0);
	REQUIRE(S_ISDIR(node->mode)
			? node->parent == folder
			: S_ISREG(node->mode) || S_ISLNK(node->mode) ||
				  S_ISFIFO(node->mode));
	return tree_each(node, check_node, node, e);
}

static void check_tree(struct tree *t)
{
	static const char *const mount_points[] = {"dev", "proc", "sys"};
	struct slice passwd;
	struct err e;

	if (fittings_add(t, false, &passwd, &e) == 0)
		for (size_t i = 0; i < ARRAY_LEN(mount_points); i++)
			REQUIRE(S_ISDIR(
				tree_child(t->root, slice_str(mount_points[i]))
					->mode));
	REQUIRE(tree_each(t->root, check_node, t->root, &e) == 0);
}

static void read_layer(struct slice *text, struct buf *entries)
{
	for (struct slice line; (line = slice_cut(text, '\n')).len > 0;) {
		struct tar_entry entry = {.kind = line.ptr[0] % 16};

		line = slice_head(slice_skip(line, 2), PATH_MAX - 1);
		entry.path = slice_cut(&line, ' ');
		entry.link = line;
		entry_write(entries, &entry);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(tree_fini) struct tree listed = {0};
	AUTO(tree_fini) struct tree written = {0};
	struct slice text = slice_of(data, size);
	struct err e;

	tree_init(&listed, allowance_new(0, NODES_MAX, 0));
	if (tree_apply(&listed, text, NO_FOLDER, &e) == 0)
		check_tree(&listed);
	tree_init(&written, allowance_new(0, NODES_MAX, 0));
	for (int layer = NO_FOLDER; text.len > 0; layer++) {
		AUTO(buf_fini) struct buf entries = buf_new(MIB);

		read_layer(&text, &entries);
		if (tree_apply(&written, buf_slice(&entries), layer, &e) < 0)
			return 0;
	}
	check_tree(&written);
	return 0;
}
