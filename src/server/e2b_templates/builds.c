#include "server/e2b_templates/builds.h"

#include <errno.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "image/names.h"
#include "image/plan.h"

#define BUILDS "builds"
/* The number is the version of all that a build's folder holds. */
#define REQUEST "request-1"
#define LOG "log"

#define KEPT_S 86400
#define KEPT_MAX 1000
#define RUNNING_MAX 8
#define SMALL_FILE_MAX (64 * KIB)

/* Held to count a tenant's builds and add to them. */
static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;

int builds_open_tenant(const struct home *home, const char *tenant,
		       struct err *e)
{
	AUTO(closep) int all = home_subfolder(home->fd, BUILDS, e);

	if (all < 0 || names_check_tenant(tenant, e) < 0)
		return -1;
	return home_subfolder(all, tenant, e);
}

int builds_open_uploads(const struct home *home, const char *tenant,
			struct err *e)
{
	AUTO(closep) int folder = builds_open_tenant(home, tenant, e);

	return folder < 0 ? -1 : home_subfolder(folder, BUILD_UPLOADS, e);
}

static int open_own(struct call *c)
{
	return builds_open_tenant(&c->server->settings->home,
				  c->principal.tenant, &c->error);
}

static const char *next_build(DIR *list)
{
	const char *name;

	while ((name = dir_next(list)) != NULL && !id_is("", slice_str(name)))
		continue;
	return name;
}

static bool is_locked(int log)
{
	return log >= 0 && flock(log, LOCK_SH | LOCK_NB) < 0;
}

/* Removes it if nothing has touched it for a day, which no build lasts. */
static bool expire(DIR *list, const char *name)
{
	struct stat st;

	return fstatat(dirfd(list), name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	       st.st_mtime < now_ms() / 1000 - KEPT_S &&
	       dir_remove(dirfd(list), name) == 0;
}

static int create(struct call *c, int tenant, const char *id,
		  const json_t *request)
{
	AUTO(closedirp) DIR *uploads = dir_list(tenant, BUILD_UPLOADS);
	AUTO(closedirp) DIR *builds = dir_list(tenant, ".");
	size_t kept = 0;

	for (const char *name; (name = dir_next(uploads)) != NULL;)
		expire(uploads, name);
	for (const char *name; (name = next_build(builds)) != NULL;)
		/* A builder that was killed has left its pin. */
		if (!expire(builds, name))
			kept++;
		else if (template_unpin(&c->server->settings->home,
					c->principal.tenant, name,
					&c->error) < 0)
			return call_failed(c);
	if (kept >= KEPT_MAX)
		return call_fail(c, API_QUOTA,
				 "a tenant may ask for %d builds in a day",
				 KEPT_MAX);

	AUTO(closep) int folder = home_subfolder(tenant, id, &c->error);
	if (folder < 0 || file_write(folder, REQUEST,
				     slice_str(json_keep(&c->arena, request)),
				     0600, &c->error) < 0)
		return call_failed(c);
	return 0;
}

int build_create(struct call *c, const char *id, const json_t *request)
{
	AUTO(closep) int tenant = open_own(c);

	if (tenant < 0)
		return call_failed(c);
	pthread_mutex_lock(&counting);
	int result = create(c, tenant, id, request);
	pthread_mutex_unlock(&counting);
	return result;
}

/* Empty if it cannot be read. */
static const char *read_small(struct call *c, int folder, const char *name)
{
	AUTO(buf_fini) struct buf text = buf_new(SMALL_FILE_MAX);
	struct err ignored;

	return file_read(folder, name, &text, &ignored) < 0
		       ? ""
		       : arena_str(&c->arena, buf_slice(&text));
}

static int open_folder(struct call *c, const char *id)
{
	AUTO(closep) int tenant = open_own(c);

	return tenant >= 0 && id_is("", slice_str(id))
		       ? openat(tenant, id, DIR_OPEN)
		       : -1;
}

int build_open(struct call *c, const char *id, json_t **request)
{
	AUTO(closep) int folder = open_folder(c, id);

	*request = folder >= 0
			   ? json_loads(read_small(c, folder, REQUEST), 0, NULL)
			   : NULL;
	if (*request == NULL)
		return call_fail(c, API_NOT_FOUND, "there is no build %.100s",
				 id);
	return TAKE_FD(folder);
}

static size_t count_running(int folder)
{
	AUTO(closedirp) DIR *list = dir_list(folder, "..");
	size_t count = 0;

	for (const char *name; (name = next_build(list)) != NULL;) {
		AUTO(closep) int other = openat(dirfd(list), name, DIR_OPEN);
		AUTO(closep) int log = openat(other, LOG, O_RDONLY | O_CLOEXEC);

		count += is_locked(log);
	}
	return count;
}

/* The log gets its name only once it is locked. */
static int claim(struct call *c, int folder)
{
	if (faccessat(folder, LOG, F_OK, 0) == 0)
		return call_fail(c, API_CONFLICT,
				 "that build has been started already");
	if (count_running(folder) >= RUNNING_MAX)
		return call_fail(c, API_RATE_LIMITED,
				 "a tenant may run %d builds at a time",
				 RUNNING_MAX);

	AUTO(closep)
	int log = openat(folder, LOG ".new",
			 O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (log < 0 || flock(log, LOCK_EX | LOCK_NB) < 0 ||
	    renameat(folder, LOG ".new", folder, LOG) < 0) {
		err_fill_sys(&c->error, "make a build's log");
		return call_failed(c);
	}
	return TAKE_FD(log);
}

int build_claim(struct call *c, int folder)
{
	pthread_mutex_lock(&counting);
	int log = claim(c, folder);
	pthread_mutex_unlock(&counting);
	return log;
}

struct build_report build_report(struct call *c, int folder)
{
	AUTO(closep) int log = openat(folder, LOG, O_RDONLY | O_CLOEXEC);

	if (log < 0 || is_locked(log))
		return (struct build_report){log < 0 ? BUILD_WAITING
						     : BUILD_RUNNING};

	struct slice text = slice_str(read_small(c, folder, PLAN_OUTCOME));
	bool whole = slice_ends(text, S("\n"));
	struct slice word = slice_cut(&text, ' ');
	const char *detail = arena_str(&c->arena, slice_cut(&text, ' '));

	if (!whole)
		return (struct build_report){
			BUILD_FAILED, NULL, "finalize",
			"the builder was ended before it had finished"};
	if (slice_eq(word, S("ready")) && digest_is_valid(detail))
		return (struct build_report){BUILD_READY, detail};
	return (struct build_report){
		BUILD_FAILED, NULL, detail,
		arena_str(&c->arena, slice_cut(&text, '\n'))};
}

int build_read_log(int folder, struct buf *out, struct err *e)
{
	return file_read(folder, LOG, out, e) < 0 && e->sys != ENOENT ? -1 : 0;
}

const char *build_digest(struct call *c, const char *id)
{
	AUTO(closep) int folder = open_folder(c, id);

	return folder >= 0 ? build_report(c, folder).digest : NULL;
}

json_t *build_ids(struct call *c)
{
	AUTO(closep) int tenant = open_own(c);
	AUTO(closedirp) DIR *list = dir_list(tenant, ".");
	json_t *ids = json_object();

	for (const char *id; (id = next_build(list)) != NULL;) {
		const char *digest = build_digest(c, id);
		const char *rival =
			digest != NULL ? json_string_value(
						 json_object_get(ids, digest))
				       : NULL;

		if (digest != NULL && (rival == NULL || strcmp(id, rival) > 0))
			json_object_set_new(ids, digest, json_text(id));
	}
	return ids;
}
