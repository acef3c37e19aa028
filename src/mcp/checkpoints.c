#include "mcp/checkpoints.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/log.h"

#define LOCKS "mcp"
#define ID_PREFIX "mcp-%s-"
#define LOCK_FLAGS (O_RDWR | O_NOFOLLOW | O_CLOEXEC)
#define LOCK_TRIES 8

static struct vault_access access_of(const struct spec *spec)
{
	return (struct vault_access){spec->settings.home.path,
				     spec->settings.master_key_file,
				     VAULT_TENANT_DEFAULT};
}

struct search {
	char prefix[SNAPSHOT_ID_LEN + 1];
	struct strings ids;
	struct arena *arena;
};

static void note_match(void *arg, const char *id, UNUSED uint64_t saved_at_ms)
{
	struct search *s = arg;

	if (slice_starts(slice_str(id), slice_str(s->prefix)))
		strings_add(&s->ids, s->arena, slice_str(id));
}

static int remove_all(const struct spec *spec, const char *sandbox,
		      struct err *e)
{
	const struct vault_access access = access_of(spec);
	AUTO(arena_fini) struct arena arena = {0};
	struct search s = {.arena = &arena};

	snprintf(s.prefix, sizeof(s.prefix), ID_PREFIX, sandbox);
	if (snapshot_list(&access, note_match, &s, e) < 0)
		return -1;
	for (size_t i = 0; i < s.ids.n; i++)
		if (snapshot_remove(&access, s.ids.items[i], e) < 0)
			return -1;
	return snapshot_collect(&access, false, NULL, e);
}

/* The caller holds the lock, whose file stays if there is more to do. */
static void clear(const struct spec *spec, const char *sandbox)
{
	AUTO(closep)
	int locks = openat(spec->settings.home.fd, LOCKS, DIR_OPEN);
	struct err e;

	if (remove_all(spec, sandbox, &e) < 0)
		log_say("warning: checkpoints of %s remain: %s", sandbox,
			e.text);
	else
		unlinkat(locks, sandbox, 0);
}

void checkpoints_init(struct checkpoints *c, const struct spec *spec)
{
	AUTO(closedirp) DIR *list = dir_list(spec->settings.home.fd, LOCKS);

	*c = (struct checkpoints){spec, .lock = -1};
	for (const char *name; (name = dir_next(list)) != NULL;) {
		AUTO(closep) int fd = openat(dirfd(list), name, LOCK_FLAGS);

		if (strlen(name) == SANDBOX_ID_LEN && fd >= 0 &&
		    flock(fd, LOCK_EX | LOCK_NB) == 0)
			clear(spec, name);
	}
}

void checkpoints_fini(struct checkpoints *c)
{
	if (c->lock >= 0)
		clear(c->spec, c->spec->id);
	closep(&c->lock);
}

const struct checkpoint *checkpoints_find(const struct checkpoints *c,
					  const char *name)
{
	for (size_t i = c->count; i-- > 0;)
		if (name == NULL || strcmp(c->items[i].name, name) == 0)
			return &c->items[i];
	return NULL;
}

/* Another session may take a new file for a dead one's before we lock it. */
static int take_lock(struct checkpoints *c, struct err *e)
{
	AUTO(closep)
	int locks = home_subfolder(c->spec->settings.home.fd, LOCKS, e);
	struct stat st;

	if (locks < 0)
		return -1;
	for (int i = 0; i < LOCK_TRIES; i++) {
		AUTO(closep)
		int fd = openat(locks, c->spec->id, LOCK_FLAGS | O_CREAT, 0600);

		if (fd < 0 || flock(fd, LOCK_EX) < 0 || fstat(fd, &st) < 0)
			return err_sys(e, "lock the checkpoints");
		if (st.st_nlink > 0) {
			c->lock = TAKE_FD(fd);
			return 0;
		}
	}
	return err_set(e, ERR_UNAVAILABLE,
		       "the checkpoints' lock is contended");
}

int checkpoints_plan(struct checkpoints *c, struct checkpoint *out,
		     struct err *e)
{
	if (c->count == CHECKPOINTS_MAX &&
	    checkpoints_find(c, out->name) == NULL)
		return err_set(
			e, ERR_LIMIT,
			"there are %d checkpoints already; give the name of one to replace, such as \"%s\"",
			CHECKPOINTS_MAX, c->items[0].name);
	if (c->lock < 0 && take_lock(c, e) < 0)
		return -1;
	snprintf(out->id, sizeof(out->id), ID_PREFIX "%u", c->spec->id,
		 ++c->made);
	for (unsigned n = c->made; out->name[0] == '\0'; n++) {
		snprintf(out->name, sizeof(out->name), "checkpoint-%u", n);
		if (checkpoints_find(c, out->name) != NULL)
			out->name[0] = '\0';
	}
	return 0;
}

static void drop(struct checkpoints *c, size_t index)
{
	const struct vault_access access = access_of(c->spec);
	struct err e;

	if (snapshot_remove(&access, c->items[index].id, &e) < 0 ||
	    snapshot_collect(&access, false, NULL, &e) < 0)
		log_say("warning: a replaced checkpoint remains: %s", e.text);
	c->count--;
	memmove(&c->items[index], &c->items[index + 1],
		(c->count - index) * sizeof(c->items[0]));
}

void checkpoints_add(struct checkpoints *c, const struct checkpoint *saved)
{
	const struct checkpoint *old = checkpoints_find(c, saved->name);

	if (old != NULL)
		drop(c, (size_t)(old - c->items));
	REQUIRE(c->count < CHECKPOINTS_MAX);
	c->items[c->count++] = *saved;
}
