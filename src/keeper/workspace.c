#include "keeper/workspace.h"

#include <errno.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "runtime/hidden.h"
#include "runtime/path.h"
#include "runtime/vm/disk.h"
#include "sandbox/hide.h"

#define SETTLE_MS 120000
#define STILL_MS 1800000 /* for whoever reads the changes meanwhile */

struct workspace {
	const struct context *ctx;
	struct workspace_terms terms;
	struct arena arena;
	struct runtime_view view;
	char *path; /* of the record */
	int record;
	struct link *link;

	struct archive *archive; /* on its way in */
	archive_done *on_copied;
	void *owner;

	int listener, caller;
	struct watch listening, hangup;
	struct timer deadline;
	bool asked, still; /* the guest is to stand still, and does */

	/* Once the command has ended. */
	workspace_settled *on_settled;
	int status;
	char *cause;
};

/* The helper has said why, if it fails. */
static int run_helper(const struct workspace *w, const char *step,
		      struct err *e)
{
	const char *const argv[] = {WORKSPACE_PROGRAM, step,
				    w->ctx->spec->settings.home.path,
				    w->ctx->id, NULL};
	const int fds[] = {SPAWN_NULL, STDERR_FILENO, STDERR_FILENO};
	struct child helper;

	if (spawn(argv, fds, ARRAY_LEN(fds), &helper, e) < 0)
		return -1;

	int status = child_reap(&helper);
	loop_refresh(w->ctx->loop);
	if (status != 0)
		return err_set(e, ERR_FAILED,
			       WORKSPACE_PROGRAM " ended with status %d",
			       status);
	return 0;
}

static void mask(struct workspace *w, const char *path)
{
	if (path_below(path, w->terms.path) != NULL)
		workspace_hide(&w->terms, &w->arena, path);
}

/* Besides what was asked: airlock's key, and the mounts that a view lacks. */
static int list_masks(struct workspace *w, struct err *e)
{
	const struct settings *s = &w->ctx->spec->settings;
	const struct strings asked =
		TAKE_LEAVING(w->terms.masks, (struct strings){0});
	AUTO(mount_table_fini) struct mount_table table = {0};
	AUTO(hidden_fini) struct hidden ours = {0};
	struct strings paths = {0};

	if (hide_list(s, &w->arena, &paths, e) < 0 ||
	    mount_table_read(&table, e) < 0)
		return -1;
	for (size_t i = 0; i < paths.n; i++)
		if (hidden_add(&ours, paths.items[i], &table, e) < 0)
			return -1;
	/* The kernel refuses an overlay whose layers hold each other. */
	if (hidden_holds(&ours, w->terms.path) ||
	    path_below(s->home.path, w->terms.path) != NULL)
		return err_set(
			e, ERR_DENIED,
			"it and airlock's state folder, %s, must not hold each other; choose a smaller folder, or set AIRLOCK_HOME",
			s->home.path);
	for (size_t i = 0; i < asked.n; i++)
		mask(w, asked.items[i]);
	for (size_t i = 0; i < ours.count; i++)
		mask(w, ours.paths[i].path);
	for (size_t i = 0; i < table.count; i++) {
		const char *point = table.entries[i].point;
		const char *rest = path_below(point, w->terms.path);

		if (rest != NULL && rest[0] != '\0')
			mask(w, point);
	}
	return 0;
}

static int make_record(struct workspace *w, struct err *e)
{
	const struct home *home = &w->ctx->spec->settings.home;
	AUTO(closep) int all = home_subfolder(home->fd, WORKSPACES, e);
	struct timespec now;
	struct stat st;

	if (all < 0 || list_masks(w, e) < 0)
		return -1;
	if (stat(w->terms.path, &st) < 0)
		return err_sys(e, "look at it");
	clock_gettime(CLOCK_REALTIME, &now);
	w->terms.inode = st.st_ino;
	w->terms.started_ns =
		(uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
	w->path = xasprintf("%s/" WORKSPACES "/%s", home->path, w->ctx->id);
	w->record = home_subfolder(all, w->ctx->id, e);
	if (w->record < 0)
		return -1;
	if (flock(w->record, LOCK_EX) < 0)
		return err_sys(e, "lock its record");
	return workspace_terms_write(w->record, &w->terms, e);
}

int workspace_open(const struct context *ctx, bool by_copy,
		   struct workspace **out, struct err *e)
{
	*out = NULL;
	if (ctx->spec->workspace.path == NULL)
		return 0;

	struct workspace *w = *out = NEW(struct workspace);
	w->ctx = ctx;
	w->terms = ctx->spec->workspace;
	w->terms.name = ctx->spec->kept;
	w->terms.by_copy = by_copy;
	w->record = w->listener = w->caller = -1;
	if (make_record(w, e) < 0 || run_helper(w, WORKSPACE_BEGIN, e) < 0)
		return err_wrap(e, "cannot make a workspace of %s",
				w->terms.path);
	w->view = (struct runtime_view){w->terms.path, w->path,
					w->terms.mode != WORKSPACE_READ_ONLY};
	return 0;
}

const struct runtime_view *workspace_view(const struct workspace *w)
{
	return w != NULL && !w->terms.by_copy ? &w->view : NULL;
}

static void dismiss_caller(struct workspace *w)
{
	watch_stop(&w->hangup);
	timer_stop(&w->deadline);
	closep(&w->caller);
}

static void run_on(struct workspace *w)
{
	dismiss_caller(w);
	w->asked = w->still = false;
	if (w->terms.by_copy) {
		link_resume(w->link);
		link_thaw(w->link);
		link_hold(w->link, false);
	} else {
		link_pause(w->link, false);
	}
	watch_set(&w->listening, WATCH_READ);
}

/* A guest that will not stand still spoils only its own changes. */
static void on_still(void *arg, UNUSED const char *cause)
{
	struct workspace *w = arg;

	w->still = w->asked;
	if (w->on_settled != NULL)
		timer_start(&w->deadline, 0);
	else if (w->caller >= 0)
		(void)send(w->caller, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void stand_still(struct workspace *w)
{
	watch_stop(&w->listening);
	if (TAKE_LEAVING(w->asked, true))
		return;
	if (w->terms.by_copy) {
		link_hold(w->link, true);
		link_quiesce(w->link, on_still, w);
	} else {
		link_pause_and_tell(w->link, on_still, w);
	}
}

static void on_deadline(struct timer *t)
{
	struct workspace *w = CONTAINER_OF(t, struct workspace, deadline);

	if (w->on_settled != NULL)
		w->on_settled(w->owner, w->status, w->cause);
	else
		run_on(w);
}

static void on_hangup(struct watch *watch, UNUSED int events)
{
	run_on(CONTAINER_OF(watch, struct workspace, hangup));
}

static void on_caller(struct watch *watch, UNUSED int events)
{
	struct workspace *w = CONTAINER_OF(watch, struct workspace, listening);

	w->caller = accept4(w->listener, NULL, NULL, SOCK_CLOEXEC);
	if (w->caller < 0)
		return;
	journal_event(w->ctx->journal, "its workspace is being written back");
	watch_init(&w->hangup, w->ctx->loop, w->caller, on_hangup);
	watch_set(&w->hangup, WATCH_READ);
	timer_start(&w->deadline, STILL_MS);
	stand_still(w);
}

static int serve(struct workspace *w, struct err *e)
{
	if (!workspace_outlasts(&w->terms))
		return 0;
	if (w->terms.by_copy &&
	    linkat(w->ctx->folder, DISK_FILE, w->record, WORKSPACE_DISK, 0) < 0)
		return err_sys(e, "keep hold of the disk");
	w->listener = home_listen(w->record, WORKSPACE_SOCKET, e);
	if (w->listener < 0)
		return -1;
	if (unlinkat(w->record, WORKSPACE_CARRIED, 0) < 0 && errno != ENOENT)
		return err_sys(e, "remove what was carried over");
	watch_init(&w->listening, w->ctx->loop, w->listener, on_caller);
	watch_set(&w->listening, WATCH_READ);
	return 0;
}

static void report_start(struct workspace *w, struct err *e)
{
	if (e != NULL)
		err_prefix(e, "the workspace was not copied in");
	w->on_copied(w->owner, e);
}

static void on_carried(void *owner, const struct err *e)
{
	struct workspace *w = owner;
	struct err why = e != NULL ? *e : (struct err){0};

	archive_free(TAKE(w->archive));
	report_start(w, e != NULL || serve(w, &why) < 0 ? &why : NULL);
}

/* Returns 1 if something is on its way in. */
static int carry_in(struct workspace *w, struct err *e)
{
	AUTO(closep)
	int carried =
		openat(w->record, WORKSPACE_CARRIED, O_RDONLY | O_CLOEXEC);

	if (carried < 0)
		return errno == ENOENT ? serve(w, e)
				       : err_sys(e, "open what was held back");
	if (archive_start_folder(w->ctx, w->link, ARCHIVE_RESTORE,
				 RUNTIME_WORKSPACE, carried, on_carried, w,
				 &w->archive, e) < 0)
		return -1;
	return 1;
}

static void on_copy_done(void *owner, const struct err *e)
{
	struct workspace *w = owner;
	struct err why = e != NULL ? *e : (struct err){0};

	archive_free(TAKE(w->archive));

	int pending = e != NULL ? -1 : carry_in(w, &why);
	if (pending <= 0)
		report_start(w, pending < 0 ? &why : NULL);
}

static int copy_in(struct workspace *w, const struct template *template,
		   struct err *e)
{
	AUTO(closep)
	int copy = openat(w->record, WORKSPACE_COPY, O_RDONLY | O_CLOEXEC);
	char owner[sizeof("4294967295:4294967295")];
	uid_t uid = 0;
	gid_t gid = 0;

	if (copy < 0 || unlinkat(w->record, WORKSPACE_COPY, 0) < 0)
		return err_sys(e, "open the workspace's copy");
	if (template_find_user(template, w->ctx->spec->settings.user, &uid,
			       &gid, e) < 0)
		return -1;
	snprintf(owner, sizeof(owner), "%u:%u", uid, gid);

	const char *const argv[] = {GUEST_SERVICE_VIEW,
				    RUNTIME_WORKSPACE,
				    w->ctx->id,
				    owner,
				    w->view.writable ? "rw" : "ro",
				    NULL};
	return archive_start_service(w->ctx, w->link, ARCHIVE_RESTORE, argv,
				     copy, on_copy_done, w, &w->archive, e);
}

int workspace_start(struct workspace *w, struct link *link,
		    const struct template *template, archive_done *on_done,
		    void *owner, struct err *e)
{
	if (w == NULL)
		return 0;
	w->link = link;
	w->on_copied = on_done;
	w->owner = owner;
	timer_init(&w->deadline, w->ctx->loop, on_deadline);
	if (!w->terms.by_copy)
		return carry_in(w, e);
	return copy_in(w, template, e) < 0 ? -1 : 1;
}

bool workspace_settle(struct workspace *w, workspace_settled *on_settled,
		      int status, const char *cause)
{
	/* A name has the disk flushed anyway, which no caller may undo. */
	if (w != NULL && w->terms.name != NULL)
		workspace_hang_up(w);
	if (w == NULL || !w->terms.by_copy || w->listener < 0 ||
	    w->on_settled != NULL)
		return false;
	w->on_settled = on_settled;
	w->status = status;
	w->cause = cause != NULL ? xstrdup(cause) : NULL;
	dismiss_caller(w);
	timer_start(&w->deadline, w->still ? 0 : SETTLE_MS);
	stand_still(w);
	return true;
}

void workspace_hang_up(struct workspace *w)
{
	if (w == NULL)
		return;
	dismiss_caller(w);
	watch_stop(&w->listening);
	closep(&w->listener);
}

void workspace_cancel(struct workspace *w)
{
	if (w != NULL)
		archive_free(TAKE(w->archive));
	workspace_hang_up(w);
}

int workspace_close(struct workspace *w, struct err *e)
{
	if (w == NULL)
		return 0;

	int result = w->record >= 0 ? run_helper(w, WORKSPACE_END, e) : 0;
	if (result < 0)
		err_prefix(
			e,
			"the workspace's changes are kept, for `airlock workspace apply %s`",
			w->ctx->id);
	closep(&w->record);
	arena_fini(&w->arena);
	free(w->path);
	free(w->cause);
	free(w);
	return result;
}
