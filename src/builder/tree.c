#include "builder/tree.h"

#include <search.h>

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
/* Parts of a path and of the links on it, which bounds both time and loops. */
#define STEPS_MAX 1024
/* The allowance is for a disk, and could be far more than there is memory. */
#define TEXT_MAX (256 * MIB)

struct child {
	struct slice name; /* in the tree, with a NUL after it */
	struct node *node;
};

static int by_name(const void *left, const void *right)
{
	struct slice a = ((const struct child *)left)->name;
	struct slice b = ((const struct child *)right)->name;
	int order = memcmp(a.ptr, b.ptr, MIN(a.len, b.len));

	return order != 0 ? order : (a.len > b.len) - (a.len < b.len);
}

static struct slice keep(struct tree *t, struct slice s)
{
	t->text_bytes += s.len;
	return slice_of(arena_str(&t->arena, s), s.len);
}

static struct node *node_new(struct tree *t, mode_t mode)
{
	struct node *n = arena_alloc(&t->arena, 1, sizeof(*n));

	*n = (struct node){.mode = mode, .layer = -1, .older = t->newest};
	t->count++;
	return t->newest = n;
}

static void in_arena(UNUSED void *child)
{
}

static void empty(struct node *folder)
{
	tdestroy(TAKE(folder->children), in_arena);
}

void tree_init(struct tree *t, struct allowance allowance)
{
	*t = (struct tree){.allowance = allowance};
	t->root = node_new(t, S_IFDIR | 0755);
	t->root->parent = t->root;
}

void tree_fini(struct tree *t)
{
	for (struct node *n = TAKE(t->newest); n != NULL; n = n->older)
		empty(n);
	arena_fini(&t->arena);
}

struct node *tree_child(const struct node *folder, struct slice name)
{
	struct child **found =
		tfind(&(struct child){name}, &folder->children, by_name);

	return found != NULL ? (*found)->node : NULL;
}

static void attach(struct tree *t, struct node *folder, struct slice name,
		   struct node *node)
{
	struct child *fresh = arena_alloc(&t->arena, 1, sizeof(*fresh));

	fresh->name = keep(t, name);

	struct child **place = tsearch(fresh, &folder->children, by_name);
	REQUIRE(place != NULL);
	(*place)->node = node;
}

struct node *tree_put(struct tree *t, struct node *folder, struct slice name,
		      mode_t mode)
{
	struct node *n = node_new(t, mode);

	n->parent = folder;
	n->depth = folder->depth + 1;
	attach(t, folder, name, n);
	return n;
}

struct walk {
	struct tree *tree;
	bool make; /* the folders that are missing */
	int layer; /* whose absolute links are not to be followed, or -1 */
	unsigned steps;
	const char *fault;
};

static struct node *stop(struct walk *w, const char *fault)
{
	w->fault = fault;
	return NULL;
}

static struct node *walk(struct walk *w, struct node *at, struct slice path);

/* NOLINTNEXTLINE(misc-no-recursion): STEPS_MAX bounds it */
static struct node *step(struct walk *w, struct node *at, struct slice part)
{
	if (++w->steps > STEPS_MAX)
		return stop(w,
			    "lies beyond a loop of links, or too long a way");
	if (part.len == 0 || slice_eq(part, S(".")))
		return at;
	if (!S_ISDIR(at->mode))
		return stop(w, "lies below something that is no folder");
	if (at->depth >= TREE_DEPTH_MAX || part.len > NAME_MAX)
		return stop(w, "lies too deep");
	if (slice_eq(part, S("..")))
		return at->parent;

	struct node *next = tree_child(at, part);
	if (next == NULL)
		return w->make ? tree_put(w->tree, at, part, S_IFDIR | 0755)
			       : stop(w, "is not in the archive");
	if (!S_ISLNK(next->mode))
		return next;
	if (!slice_starts(next->text, S("/")))
		return walk(w, at, next->text);
	/* Harmless here, but only an attack on other tools looks like this. */
	if (w->layer >= 0 && next->layer == w->layer)
		return stop(w, "would escape through an absolute link");
	return walk(w, w->tree->root, next->text);
}

/* NOLINTNEXTLINE(misc-no-recursion): STEPS_MAX bounds it */
static struct node *walk(struct walk *w, struct node *at, struct slice path)
{
	while (at != NULL && path.len > 0)
		at = step(w, at, slice_cut(&path, '/'));
	return at;
}

struct node *tree_find(struct tree *t, struct slice path)
{
	return walk(&(struct walk){.tree = t, .layer = -1}, t->root, path);
}

/* The folder that holds `path`, and the name in it. */
static int walk_to_parent(struct walk w, struct slice path,
			  struct node **folder, struct slice *name,
			  struct err *e)
{
	struct slice above = path;

	*name = path_last(&above);
	*folder = walk(&w, w.tree->root, above);
	if (*folder != NULL && !S_ISDIR((*folder)->mode))
		*folder = stop(&w, "lies below something that is no folder");
	if (*folder == NULL)
		return err_set(e, ERR_INVALID, "\"%.*s\" %s",
			       SLICE_FMT(slice_head(path, 300)), w.fault);
	return 0;
}

/* Follows no link: one may be about to be replaced by the folder meant. */
static void apply_whiteout(struct tree *t, struct slice path)
{
	struct slice name = path_last(&path);
	struct node *at = t->root;

	if (!slice_starts(name, S(WHITEOUT)))
		return;
	for (struct slice part; at != NULL && (part = path_next(&path)).len;)
		at = tree_child(at, part);
	if (at == NULL)
		return;

	struct child hidden = {slice_of(name.ptr + strlen(WHITEOUT),
					name.len - strlen(WHITEOUT))};
	if (slice_eq(name, S(OPAQUE)))
		empty(at);
	else
		tdelete(&hidden, &at->children, by_name);
}

static bool is_whiteout(struct slice path)
{
	for (struct slice part; (part = path_next(&path)).len > 0;)
		if (slice_starts(part, S(WHITEOUT)))
			return true;
	return false;
}

static int find_original(struct tree *t, const struct tar_entry *entry,
			 int layer, struct node **out, struct err *e)
{
	struct walk w = {.tree = t, .layer = layer};
	struct node *folder = NULL;
	struct slice name;

	if (walk_to_parent(w, entry->link, &folder, &name, e) < 0)
		return err_wrap(e, "a hard link");
	*out = tree_child(folder, name);
	if (*out == NULL || S_ISDIR((*out)->mode))
		return err_set(
			e, ERR_INVALID,
			"\"%.*s\" is a hard link to \"%.*s\", which is no file in the archive",
			SLICE_FMT(slice_head(entry->path, 300)),
			SLICE_FMT(slice_head(entry->link, 300)));
	return 0;
}

/* The folder for an entry, which is made if need be, and the name in it. */
static int make_parent(struct tree *t, struct slice path, int layer,
		       struct node **folder, struct slice *name, struct err *e)
{
	static const struct tar_entry implied = {.kind = ENTRY_FOLDER};
	struct walk w = {.tree = t, .make = true, .layer = layer};
	uint64_t before = t->count;

	if (walk_to_parent(w, path, folder, name, e) < 0)
		return -1;
	for (uint64_t n = before; n < t->count; n++)
		if (allowance_charge(&t->allowance, &implied, e) < 0)
			return -1;
	return 0;
}

static int apply_entry(struct tree *t, const struct tar_entry *entry, int layer,
		       uint32_t number, struct err *e)
{
	static const mode_t types[ENTRY_OTHER + 1] = {
		[ENTRY_FILE] = S_IFREG,
		[ENTRY_FOLDER] = S_IFDIR,
		[ENTRY_SYMLINK] = S_IFLNK | ACCESSPERMS,
		[ENTRY_FIFO] = S_IFIFO,
	};
	struct node *folder = NULL, *n = NULL;
	struct slice name;

	if (make_parent(t, entry->path, layer, &folder, &name, e) < 0)
		return -1;
	if (name.len == 0 && entry->kind != ENTRY_FOLDER)
		return err_set(e, ERR_INVALID, "its root is no folder");
	if (entry->kind == ENTRY_HARDLINK) {
		if (find_original(t, entry, layer, &n, e) < 0)
			return -1;
		attach(t, folder, name, n);
		return 0;
	}
	n = name.len > 0 ? tree_child(folder, name) : t->root;
	if (n == NULL || !S_ISDIR(n->mode) || entry->kind != ENTRY_FOLDER)
		n = tree_put(t, folder, name, 0);
	n->mode = types[entry->kind] | entry->mode;
	n->uid = entry->uid;
	n->gid = entry->gid;
	n->mtime = entry->mtime;
	n->size = entry->size;
	n->layer = layer;
	n->number = number;
	if (entry->kind == ENTRY_SYMLINK)
		n->text = keep(t, entry->link);
	return 0;
}

int tree_apply(struct tree *t, struct slice entries, int layer, struct err *e)
{
	struct tar_entry entry;
	uint32_t number = 0;

	/* Whiteouts hide only what lower layers have, wherever they stand. */
	for (struct reader r = rd_new(entries); rd_more(&r);) {
		if (!entry_parse(rd_str16(&r), &entry) ||
		    entry_check(&entry, e) < 1)
			return err_set(e, ERR_INVALID,
				       "its list of entries is damaged");
		if (allowance_charge(&t->allowance, &entry, e) < 0)
			return -1;
		apply_whiteout(t, entry.path);
	}
	for (struct reader r = rd_new(entries); rd_more(&r); number++) {
		REQUIRE(entry_parse(rd_str16(&r), &entry));
		if (!is_whiteout(entry.path) &&
		    apply_entry(t, &entry, layer, number, e) < 0)
			return -1;
		if (t->text_bytes > TEXT_MAX)
			return err_set(
				e, ERR_LIMIT,
				"its names and links take more than 256M");
	}
	return 0;
}

struct tour {
	int (*visit)(void *arg, const char *name, struct node *child,
		     struct err *e);
	void *arg;
	struct err *e;
	int result;
};

static void on_child(const void *place, VISIT when, void *arg)
{
	const struct child *c = *(struct child *const *)place;
	struct tour *tour = arg;

	if (tour->result == 0 && (when == postorder || when == leaf))
		tour->result = tour->visit(tour->arg, (const char *)c->name.ptr,
					   c->node, tour->e);
}

int tree_each(const struct node *folder,
	      int (*visit)(void *arg, const char *name, struct node *child,
			   struct err *e),
	      void *arg, struct err *e)
{
	struct tour tour = {visit, arg, e};

	twalk_r(folder->children, on_child, &tour);
	return tour.result;
}
