#include "guest/services/changes.h"

#include <fnmatch.h>
#include <search.h>
#include <time.h>

#include "base/mem.h"
#include "guest/services/path.h"

struct change {
	TAILQ_ENTRY(change) link;
	char *path;
	const char *root;
	uint64_t at_ms;
	/* When each kind last happened; seq is 0 if it never has. */
	struct {
		uint64_t seq, at_ms;
	} kinds[CHANGE_KINDS];
};

static uint64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

/* The deepest root that holds the path, or NULL. */
static const char *root_of(const struct changes *c, const char *path)
{
	const char *best = NULL;

	for (char **root = c->roots; *root != NULL; root++)
		if (path_beneath(*root, path) != NULL &&
		    (best == NULL || strlen(*root) > strlen(best)))
			best = *root;
	return best;
}

/*
 * A glob is tried on the whole path, and on each tail of it beneath the root.
 */
static bool glob_matches(const char *glob, const char *root, const char *path)
{
	if (glob[0] == '/')
		return fnmatch(glob, path, FNM_LEADING_DIR) == 0;
	while (slice_starts(slice_str(glob), S("**/")))
		glob += strlen("**/");
	for (const char *tail = path_beneath(root, path); *tail != '\0';) {
		if (fnmatch(glob, tail, FNM_LEADING_DIR) == 0)
			return true;
		tail += strcspn(tail, "/");
		tail += strspn(tail, "/");
	}
	return false;
}

/* Whether a rule of this kind matches; `otherwise` if there is no such rule. */
static bool rule_matches(const struct changes *c, enum journal_rule kind,
			 const char *root, const char *path, bool otherwise)
{
	for (char *const *rule = c->rules; *rule != NULL; rule++) {
		if ((*rule)[0] != (char)kind)
			continue;
		if (glob_matches(*rule + 1, root, path))
			return true;
		otherwise = false;
	}
	return otherwise;
}

static bool is_excluded(struct tree *t, const char *path)
{
	const struct changes *c = CONTAINER_OF(t, struct changes, tree);
	const char *root = root_of(c, path);

	return root == NULL ||
	       rule_matches(c, JOURNAL_EXCLUDE, root, path, false);
}

static int by_path(const void *a, const void *b)
{
	return strcmp(((const struct change *)a)->path,
		      ((const struct change *)b)->path);
}

static void forget_oldest(struct changes *c)
{
	struct change *oldest = TAILQ_FIRST(&c->all);

	for (size_t kind = 0; kind < CHANGE_KINDS; kind++)
		c->lost_seq = MAX(c->lost_seq, oldest->kinds[kind].seq);
	c->state.retained_ms = MAX(c->state.retained_ms, oldest->at_ms);
	TAILQ_REMOVE(&c->all, oldest, link);
	tdelete(oldest, &c->by_path, by_path);
	c->count--;
	free(oldest->path);
	free(oldest);
}

/* The path's record, old or new, out of the list. */
static struct change *take_change(struct changes *c, const char *path)
{
	struct change key = {.path = xstrdup(path)};
	struct change **found = tfind(&key, &c->by_path, by_path);

	if (found != NULL) {
		free(key.path);
		TAILQ_REMOVE(&c->all, *found, link);
		return *found;
	}
	if (c->count == SERVICE_ENTRIES_MAX)
		forget_oldest(c);

	struct change *change = NEW(struct change);
	*change = key;
	REQUIRE(tsearch(change, &c->by_path, by_path) != NULL);
	c->count++;
	return change;
}

static void on_change(struct tree *t, enum change_kind kind, const char *path)
{
	struct changes *c = CONTAINER_OF(t, struct changes, tree);
	const char *root = root_of(c, path);

	if (kind == CHANGE_UNKNOWN) {
		c->lost_seq = ++c->state.seq;
		c->state.retained_ms = now_ms();
		return;
	}
	if (is_excluded(t, path) ||
	    !rule_matches(c, JOURNAL_INCLUDE, root, path, true))
		return;

	struct change *change = take_change(c, path);
	change->root = root;
	change->at_ms = change->kinds[kind].at_ms = now_ms();
	change->kinds[kind].seq = ++c->state.seq;
	TAILQ_INSERT_TAIL(&c->all, change, link);
}

static int find_roots(struct changes *c, struct err *e)
{
	size_t nrules = 0, nroots = 0;
	char path[PATH_MAX];

	while (c->rules[nrules] != NULL)
		nrules++;
	c->roots = xcalloc(nrules + 1, sizeof(*c->roots));
	for (size_t i = 0; i < nrules; i++) {
		if (c->rules[i][0] != JOURNAL_ROOT)
			continue;
		if (path_absolute(c->rules[i] + 1, path, e) < 0)
			return -1;
		c->roots[nroots++] = xstrdup(path);
	}
	return 0;
}

int changes_open(struct changes *c, char *const *rules, struct err *e)
{
	uint64_t now = now_ms();

	*c = (struct changes){
		.tree = {true, on_change, is_excluded, .fd = -1},
		.rules = rules,
		.state = {.enabled = true,
			  .observed_ms = now,
			  .retained_ms = now},
	};
	TAILQ_INIT(&c->all);
	if (find_roots(c, e) < 0 || tree_open(&c->tree, e) < 0)
		return -1;
	for (char **root = c->roots; *root != NULL; root++)
		if (tree_add(&c->tree, *root, e) < 0)
			return -1;
	return 0;
}

void changes_close(struct changes *c)
{
	while (c->count > 0)
		forget_oldest(c);
	for (char **root = c->roots; root != NULL && *root != NULL; root++)
		free(*root);
	free(TAKE(c->roots));
	tree_close(&c->tree);
}

static void put_change(const struct change *change, struct changes_query q,
		       struct buf *out)
{
	uint8_t room[2 * PATH_MAX + 16];
	struct buf body = buf_over(room, sizeof(room));
	struct file_change told = {slice_str(change->path),
				   slice_str(change->root), change->at_ms};

	for (unsigned kind = 0; kind < CHANGE_KINDS; kind++)
		if (change->kinds[kind].seq > q.after_seq &&
		    change->kinds[kind].at_ms >= q.since_ms)
			told.kinds |= (uint8_t)(1U << kind);
	if (told.kinds == 0)
		return;
	file_change_put(&body, &told);
	record_put(out, RECORD_CHANGE, buf_slice(&body));
}

void changes_report(struct changes *c, struct changes_query q, struct buf *out)
{
	bool foreign = q.epoch != 0 && q.epoch != c->state.observed_ms;
	uint8_t room[sizeof(c->state)];
	struct buf body = buf_over(room, sizeof(room));
	const struct change *change;

	tree_read(&c->tree);
	if (foreign)
		q.after_seq = 0;
	c->state.overflowed = foreign || (c->lost_seq > q.after_seq &&
					  c->state.retained_ms >= q.since_ms);
	journal_state_put(&body, &c->state);
	record_put(out, RECORD_JOURNAL, buf_slice(&body));
	TAILQ_FOREACH_REVERSE(change, &c->all, change_list, link)
	put_change(change, q, out);
}
