#include "inventory/walk.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/dir.h"

#define FOLDER_EFFORT 8
#define FILE_EFFORT 8
#define FIRST_TURN 256 /* names; each further turn doubles them */

struct folder_to_read {
	struct folder_to_read *next;
	const char *path;
	unsigned depth; /* of what is in it, from 1 */
	size_t done;	/* names, in earlier turns */
};

struct queue {
	struct folder_to_read *first, **end;
	struct arena arena;
};

static void enqueue(struct queue *q, const char *path, unsigned depth,
		    size_t done)
{
	struct folder_to_read *f = arena_alloc(&q->arena, 1, sizeof(*f));

	f->path = arena_str(&q->arena, slice_str(path));
	f->depth = depth;
	f->done = done;
	*q->end = f;
	q->end = &f->next;
}

static bool spend(struct walk *w, size_t effort)
{
	w->effort -= MIN(effort, w->effort);
	return w->effort > 0;
}

static void give_up(struct walk *w, unsigned depth)
{
	unsigned whole = MAX(depth - 1, 1);

	if (w->stopped_at == 0 || whole < w->stopped_at)
		w->stopped_at = whole;
}

/* A link is read as what its own name says. */
static void offer(struct walk *w, const char *path)
{
	enum format format = format_of(path);
	char real[PATH_MAX];
	struct stat st;

	if (format == FORMAT_NONE)
		format = w->fallback;
	if (format == FORMAT_NONE || realpath(path, real) == NULL ||
	    stat(real, &st) < 0 || !S_ISREG(st.st_mode))
		return;
	spend(w, FILE_EFFORT + MIN((size_t)st.st_size, 64 * KIB) / KIB);
	w->visit(w->arg, real, format);
}

/* What is in these was installed or generated, not written by their user. */
static bool is_foreign(const char *name)
{
	static const char *const names[] = {".git", "node_modules",
					    "site-packages", "__pycache__"};

	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		if (strcmp(name, names[i]) == 0)
			return true;
	return false;
}

static bool is_folder(const struct walk *w, const char *path, uint8_t type)
{
	struct stat st;

	if (type != DT_UNKNOWN && (type != DT_LNK || !w->follows))
		return type == DT_DIR;
	return (w->follows ? stat(path, &st) : lstat(path, &st)) == 0 &&
	       S_ISDIR(st.st_mode);
}

static bool is_closed(const char *folder)
{
	return access(folder, R_OK | X_OK) < 0 && errno == EACCES;
}

static bool join(char out[static PATH_MAX], const char *folder,
		 const char *name)
{
	struct buf path = buf_over(out, PATH_MAX);

	buf_str(&path, strcmp(folder, "/") != 0 ? folder : "");
	buf_u8(&path, '/');
	buf_str(&path, name);
	buf_u8(&path, '\0');
	return !path.bad;
}

static void read_folder(struct walk *w, const struct folder_to_read *f,
			struct queue *q)
{
	AUTO(closedirp) DIR *list = opendir(f->path);
	char path[PATH_MAX], config[PATH_MAX];
	bool takes_turns = f->depth > 1 && w->effort <= WALK_EFFORT_BRIEF;
	size_t count = 0;

	if (list == NULL && errno != ENOENT)
		give_up(w, f->depth);
	for (const struct dirent *d; list != NULL && (d = readdir(list));) {
		if (strcmp(d->d_name, ".") == 0 ||
		    strcmp(d->d_name, "..") == 0 || ++count <= f->done)
			continue;
		if (takes_turns && count > MAX(2 * f->done, FIRST_TURN)) {
			enqueue(q, f->path, f->depth, count - 1);
			return;
		}
		if (!spend(w, 1) && f->depth > 1) {
			give_up(w, f->depth);
			return;
		}
		if (!join(path, f->path, d->d_name)) {
			give_up(w, f->depth);
			continue;
		}
		if (w->visit_name != NULL)
			w->visit_name(w->arg, path);
		if (!is_folder(w, path, d->d_type))
			offer(w, path);
		else if (!is_foreign(d->d_name) && f->depth != w->max_depth)
			enqueue(q, path, f->depth + 1, 0);
		else if (w->enters_git && strcmp(d->d_name, ".git") == 0 &&
			 join(config, path, "config"))
			offer(w, config);
	}
}

void walk_tree(struct walk *w, const char *root)
{
	struct queue q = {.end = &q.first};
	struct stat st;

	if (stat(root, &st) == 0 && S_ISDIR(st.st_mode))
		enqueue(&q, root, 1, 0);
	else
		offer(w, root);
	for (const struct folder_to_read *f = q.first; f != NULL; f = f->next) {
		if (w->avoided != NULL && strcmp(f->path, w->avoided) == 0)
			continue;
		if (!spend(w, FOLDER_EFFORT) && f->depth > 1)
			give_up(w, f->depth);
		else if (w->visit_closed != NULL && is_closed(f->path))
			w->visit_closed(w->arg, f->path);
		else
			read_folder(w, f, &q);
	}
	arena_fini(&q.arena);
}
