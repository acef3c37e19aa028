#include "builder/dockerfile/place.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"

#define LINKS_MAX 40
#define MATCHES_MAX 100000

char *place_join(const char *folder, const char *name)
{
	return xasprintf("%s%s%s", folder, *folder && *name ? "/" : "", name);
}

static void drop_last(char *path)
{
	char *slash = strrchr(path, '/');

	*(slash != NULL ? slash : path) = '\0';
}

/* Moves along one component. False if the result does not fit. */
static bool step(char *path, size_t size, struct slice name)
{
	size_t len = strlen(path);

	if (slice_eq(name, S(".."))) {
		drop_last(path);
		return true;
	}
	if (name.len == 0 || slice_eq(name, S(".")))
		return true;
	return (size_t)snprintf(path + len, size - len, "%s%.*s",
				len > 0 ? "/" : "",
				SLICE_FMT(name)) < size - len;
}

char *place_clean(const char *path, bool *climbs)
{
	size_t size = strlen(path) + 1;
	char *clean = xcalloc(size, 1);
	bool climbed = false;

	for (struct slice rest = slice_str(path); rest.len > 0;) {
		struct slice name = slice_cut(&rest, '/');

		climbed |= clean[0] == '\0' && slice_eq(name, S(".."));
		REQUIRE(step(clean, size, name));
	}
	if (climbs != NULL)
		*climbs = climbed;
	return clean;
}

void root_close(struct root *r)
{
	closep(&r->fd);
	view_free(TAKE(r->view));
	hide_set_fini(&r->hidden);
}

/* Names of one file share its node. */
static struct stat stat_of(const struct node *n)
{
	return (struct stat){
		.st_mode = n->mode,
		.st_uid = n->uid,
		.st_gid = n->gid,
		.st_size = (off_t)n->size,
		.st_mtime = n->mtime,
		.st_ino = (uintptr_t)n,
		.st_nlink = 2,
	};
}

static void look_in_view(const struct view *view, struct place *p)
{
	struct slice rest = slice_str(p->path);

	p->node = view->tree.root;
	while (rest.len > 0 && p->node != NULL)
		p->node = S_ISDIR(p->node->mode)
				  ? tree_child(p->node, slice_cut(&rest, '/'))
				  : NULL;
	p->st = p->node != NULL ? stat_of(p->node) : (struct stat){0};
}

static int look(const struct root *root, struct place *p, struct err *e)
{
	if (root->view != NULL) {
		look_in_view(root->view, p);
		return 0;
	}
	if (fstatat(root->fd, p->path, &p->st,
		    AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0)
		return 0;
	p->st.st_mode = 0;
	return errno == ENOENT ? 0 : err_sys(e, "%s", p->path);
}

/* Puts the target of the link at p before the rest of *todo. */
static int follow(const struct root *root, struct place *p, char **todo,
		  struct slice *rest, struct err *e)
{

	char target[PATH_MAX + 1] = "";

	if (root->view != NULL)
		snprintf(target, sizeof(target), "%.*s",
			 SLICE_FMT(p->node->text));
	else if (readlinkat(root->fd, p->path, target, PATH_MAX) < 0)
		return err_sys(e, "read the link %s", p->path);

	char *longer = xasprintf("%s/%.*s", target, SLICE_FMT(*rest));
	free(*todo);
	*todo = longer;
	*rest = slice_str(*todo);
	if (target[0] == '/')
		p->path[0] = '\0';
	drop_last(p->path);
	return 0;
}

int place_find(const struct root *root, const char *path, struct place *out,
	       struct err *e)
{
	AUTO(freep) char *todo = xasprintf("./%s", path);
	unsigned links = 0;

	*out = (struct place){0};
	for (struct slice rest = slice_str(todo); rest.len > 0;) {
		if (!step(out->path, sizeof(out->path), slice_cut(&rest, '/')))
			return err_set(e, ERR_LIMIT, "a path is too long");
		if (look(root, out, e) < 0)
			return -1;
		if (out->st.st_mode != 0 &&
		    hide_set_has(&root->hidden, &out->st)) {
			out->st.st_mode = 0;
			return 0;
		}
		if (!S_ISLNK(out->st.st_mode))
			continue;
		if (++links > LINKS_MAX)
			return err_set(e, ERR_INVALID, "%s: its links loop",
				       path);
		if (follow(root, out, &todo, &rest, e) < 0)
			return -1;
	}
	return 0;
}

/* The folder may have changed since we looked. */
static int open_in_folder(const struct root *root, const char *path,
			  struct err *e)
{
	struct open_how how = {
		.flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC,
		.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
	};
	const char *name = path[0] != '\0' ? path : ".";
	int fd = (int)syscall(SYS_openat2, root->fd, name, &how, sizeof(how));

	return fd < 0 ? err_sys(e, "open %s", name) : fd;
}

int place_open(const struct root *root, const struct place *file, struct err *e)
{
	return root->view != NULL ? layer_open_file(file->node, e)
				  : open_in_folder(root, file->path, e);
}

int place_read(const struct root *root, const char *path, struct buf *out,
	       struct err *e)
{
	struct place p;

	if (place_find(root, path, &p, e) < 0)
		return -1;
	if (!S_ISREG(p.st.st_mode))
		return 0;

	AUTO(closep) int fd = place_open(root, &p, e);
	if (fd < 0 || fd_read_all(fd, out, e) < 0)
		return err_wrap(e, "read %s", path);
	return 0;
}

struct view_walk {
	ustar_visit *visit;
	void *owner;
	const char *prefix;
};

static int visit_in_view(const struct view_walk *w, const char *path,
			 const struct node *node, struct err *e)
{
	char number[LAYER_NUMBER_SIZE];
	struct ustar_node n = {node->layer,
			       layer_file_name(node->number, number), path,
			       stat_of(node), (const char *)node->text.ptr};

	return w->visit(w->owner, &n, e);
}

static int walk_view(void *arg, const char *name, struct node *node,
		     struct err *e)
{
	const struct view_walk *w = arg;
	AUTO(freep) char *path = place_join(w->prefix, name);
	int next = visit_in_view(w, path, node, e);

	if (next != USTAR_ENTER || !S_ISDIR(node->mode))
		return next < 0 ? -1 : 0;
	return tree_each(node, walk_view,
			 &(struct view_walk){w->visit, w->owner, path}, e);
}

int place_walk(const struct root *root, const struct place *p,
	       ustar_visit *visit, void *owner, struct err *e)
{
	struct view_walk w = {visit, owner, ""};
	AUTO(freep) char *folder = xstrdup(p->path);
	bool is_folder = S_ISDIR(p->st.st_mode);

	if (root->view != NULL)
		return is_folder ? tree_each(p->node, walk_view, &w, e)
				 : visit_in_view(&w, p->path, p->node, e);
	if (!is_folder)
		drop_last(folder);

	AUTO(closep) int dir = open_in_folder(root, folder, e);
	if (dir < 0)
		return -1;
	if (is_folder)
		return ustar_walk(dir, visit, owner, e);
	return visit(
		owner,
		&(struct ustar_node){dir, basename(p->path), p->path, p->st},
		e);
}

struct search {
	const char *folder, *pattern;
	struct strings found;
	struct arena *arena;
};

static int consider(void *owner, const struct ustar_node *n, struct err *e)
{
	struct search *s = owner;

	if (strcmp(s->pattern, n->path) != 0 &&
	    fnmatch(s->pattern, n->path, 0) != 0)
		return USTAR_PASS;
	if (s->found.n == MATCHES_MAX)
		return err_set(e, ERR_LIMIT, "more than %d names match",
			       MATCHES_MAX);

	AUTO(freep) char *path = place_join(s->folder, n->path);
	strings_add(&s->found, s->arena, slice_str(path));
	return USTAR_PASS;
}

int place_glob(const struct root *root, const char *pattern,
	       struct strings *out, struct arena *a, struct err *e)
{
	*out = (struct strings){0};
	strings_add(out, a, S(""));
	for (struct slice rest = slice_str(pattern); rest.len > 0;) {
		struct search s = {.pattern =
					   arena_str(a, slice_cut(&rest, '/')),
				   .arena = a};

		for (size_t i = 0; i < out->n; i++) {
			struct place p;

			s.folder = out->items[i];
			if (place_find(root, s.folder, &p, e) < 0 ||
			    (S_ISDIR(p.st.st_mode) &&
			     place_walk(root, &p, consider, &s, e) < 0))
				return -1;
		}
		*out = s.found;
	}
	return 0;
}
