/* Reports changes to a file or a folder: as they happen, or when asked. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest/services/call.h"
#include "guest/services/details.h"
#include "guest/services/lodger.h"
#include "guest/services/path.h"

#define UNREAD_MAX (8 * MIB)
#define WATCHER_NAME_SIZE 80

static int follow(struct tree *t, struct err *e)
{
	struct pollfd waits[] = {{t->fd, POLLIN}, {STDOUT_FILENO, 0}};

	call_say(RECORD_READY, S(""));
	while (t->count > 0 && waits[1].revents == 0) {
		if (poll(waits, ARRAY_LEN(waits), -1) < 0 && errno != EINTR)
			return err_sys(e, "wait");
		tree_read(t);
	}
	return 0;
}

static void on_change(UNUSED struct tree *t, enum change_kind kind,
		      const char *path)
{
	uint8_t room[1 + PATH_MAX];
	struct buf body = buf_over(room, sizeof(room));

	buf_u8(&body, (uint8_t)kind);
	buf_str(&body, path);
	call_say(RECORD_EVENT, buf_slice(&body));
}

int serve_watch(char *const *args, struct err *e)
{
	AUTO(tree_close)
	struct tree tree = {
		.recursive = call_number(args[1]) != 0,
		.on_change = on_change,
		.fd = -1,
	};
	char path[PATH_MAX];

	if (path_absolute(args[0], path, e) < 0 || tree_open(&tree, e) < 0 ||
	    tree_add(&tree, path, e) < 0)
		return -1;
	return follow(&tree, e);
}

/* As E2B has them */

struct watcher {
	struct tree tree;
	char root[PATH_MAX];
	bool detailed;
	bool keeps; /* its notices, until it is asked */
	struct buf unread;
};

static void watcher_fini(struct watcher *w)
{
	tree_close(&w->tree);
	buf_fini(&w->unread);
}

static void on_notice(struct tree *t, enum change_kind kind, const char *path)
{
	struct watcher *w = CONTAINER_OF(t, struct watcher, tree);
	struct slice name = slice_str(path_beneath(w->root, path));
	uint8_t room[RECORD_BODY_MAX];
	struct buf body = buf_over(room, sizeof(room));
	struct stat st;

	buf_u8(&body, (uint8_t)kind);
	buf_str16(&body, name.len > 0 ? name : S("."));
	if (w->detailed && kind != CHANGE_REMOVED && kind != CHANGE_RENAMED &&
	    lstat(path, &st) == 0)
		details_put(&body, path, &st);
	if (w->keeps)
		record_put(&w->unread, RECORD_NOTICE, buf_slice(&body));
	else
		call_say(RECORD_NOTICE, buf_slice(&body));
	w->unread.bad |= kind == CHANGE_UNKNOWN;
}

static int watcher_open(struct watcher *w, char *const *args, struct err *e)
{
	struct stat st;

	w->tree.recursive = call_number(args[1]) != 0;
	w->tree.on_change = on_notice;
	w->tree.arrivals_are_new = true;
	w->detailed = call_number(args[2]) != 0;
	w->unread = buf_new(UNREAD_MAX);
	if (path_clean(args[0], w->root, e) < 0)
		return -1;
	if (stat(w->root, &st) == 0 && !S_ISDIR(st.st_mode))
		return err_set(e, ERR_INVALID, "%s is not a folder", w->root);
	if (tree_open(&w->tree, e) < 0)
		return -1;
	return tree_add(&w->tree, w->root, e);
}

int serve_envd_watch(char *const *args, struct err *e)
{
	AUTO(watcher_fini) struct watcher w = {.tree.fd = -1};

	return watcher_open(&w, args, e) < 0 ? -1 : follow(&w.tree, e);
}

static int report(struct tree *t, UNUSED struct changes_query q,
		  struct buf *out, struct err *e)
{
	struct watcher *w = CONTAINER_OF(t, struct watcher, tree);

	tree_read(t);
	bool missed = w->unread.bad;
	if (!missed)
		buf_put(out, buf_slice(&w->unread));
	buf_clear(&w->unread);
	if (missed)
		return err_set(e, ERR_FAILED,
			       "too much has changed in %s: events were lost",
			       w->root);
	return 0;
}

static const char *watcher_name(const char *id,
				char out[static WATCHER_NAME_SIZE])
{
	snprintf(out, WATCHER_NAME_SIZE, "watcher-1-%s", id);
	return out;
}

static int ask(const char *id, bool stop, struct buf *out, struct err *e)
{
	char name[WATCHER_NAME_SIZE];
	int found = lodger_ask(watcher_name(id, name),
			       (struct lodger_question){stop}, out, e);

	if (found != 0)
		return found < 0 ? -1 : 0;
	errno = ENOENT;
	return err_sys(e, "the watcher %s", id);
}

int serve_envd_watcher_start(char *const *args, struct err *e)
{
	AUTO(watcher_fini) struct watcher w = {.tree.fd = -1, .keeps = true};
	struct buf nothing = buf_new(0);
	char name[WATCHER_NAME_SIZE];

	if (watcher_open(&w, args, e) < 0 ||
	    lodger_start(watcher_name(args[3], name), &w.tree, report, e) < 0)
		return -1;
	return ask(args[3], false, &nothing, e);
}

int serve_envd_watcher_read(char *const *args, struct err *e)
{
	AUTO(buf_fini) struct buf out = buf_new(UNREAD_MAX);

	if (ask(args[0], false, &out, e) < 0)
		return -1;
	return fd_write_all(STDOUT_FILENO, buf_slice(&out), e);
}

int serve_envd_watcher_stop(char *const *args, struct err *e)
{
	struct buf nothing = buf_new(0);

	return ask(args[0], true, &nothing, e);
}
