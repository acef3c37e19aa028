/* The Filesystem service: each method is one of the guest's own. */
#include "server/data/file_call.h"
#include "server/envd/entry.h"
#include "server/envd/handlers.h"
#include "server/envd/rpc.h"
#include "server/field.h"
#include "server/sandboxes.h"

#define WATCHER_PREFIX "w"

/* Answers */

static int on_entry(struct file_call *f, struct record *r)
{
	json_t *entry = f->count++ == 0 ? entry_json(r) : NULL;

	if (entry == NULL)
		return -1;
	return call_answer(f->call, 200, json_pack("{so}", "entry", entry));
}

/* Takes the item. A list may be of any length, so it is never held whole. */
static int add_item(struct file_call *f, const char *list, json_t *item)
{
	AUTO(buf_fini) struct buf text = buf_new(ENTRY_TEXT_MAX);

	if (!json_is_object(item))
		return -1;
	if (TAKE_LEAVING(f->begun, true)) {
		buf_u8(&text, ',');
	} else {
		call_begin(f->call, 200, "application/json");
		buf_printf(&text, "{\"%s\":[", list);
	}
	json_put(&text, item);
	json_decref(item);
	file_call_write(f, buf_slice(&text));
	return text.bad ? -1 : 0;
}

static int on_listed(struct file_call *f, struct record *r)
{
	return add_item(f, "entries", entry_json(r));
}

static int on_polled(struct file_call *f, struct record *r)
{
	return add_item(f, "events", entry_event_json(r));
}

/* An empty list is left out. */
static int end_list(struct file_call *f)
{
	if (!f->begun)
		return call_answer(f->call, 200, json_object());
	file_call_write(f, S("]}"));
	return 0;
}

static const struct file_answer
	looked_at = {on_entry, file_call_has_answer, false, rpc_refuse_service},
	changed = {on_entry, file_call_has_answer, true, rpc_refuse_service},
	done = {NULL, file_call_has_answer, true, rpc_refuse_service},
	listed = {on_listed, end_list, false, rpc_refuse_service},
	polled = {on_polled, end_list, false, rpc_refuse_service};

/* Requests */

/* An empty path is the user's home. */
static int add_path(struct file_call *f, const char *name, bool required)
{
	const char *path = "";

	if (field_string(f->call, FIELD(name, required, required, PATH_MAX - 1),
			 &path) < 0)
		return -1;
	file_call_add(f, path);
	return 0;
}

static int add_flag(struct file_call *f, const char *name)
{
	bool flag = false;

	if (field_bool(f->call, FIELD(name), &flag) < 0)
		return -1;
	file_call_add(f, flag ? "1" : "0");
	return 0;
}

/* The last step of reading any request. */
static int admit(struct file_call *f)
{
	return rpc_read_user(f->call, &f->user) < 0 ? -1
						    : sandboxes_use(f->call);
}

int envd_stat(struct call *c)
{
	struct file_call *f = file_call_new(c, SERVICE_ENVD "stat", &looked_at);

	return add_path(f, "path", false) < 0 ? -1 : admit(f);
}

int envd_make_dir(struct call *c)
{
	struct file_call *f = file_call_new(c, SERVICE_ENVD "mkdir", &changed);

	return add_path(f, "path", false) < 0 ? -1 : admit(f);
}

int envd_move(struct call *c)
{
	struct file_call *f = file_call_new(c, SERVICE_ENVD "rename", &changed);

	if (add_path(f, "source", true) < 0 ||
	    add_path(f, "destination", true) < 0)
		return -1;
	return admit(f);
}

int envd_list_dir(struct call *c)
{
	struct file_call *f = file_call_new(c, SERVICE_ENVD "list", &listed);
	int64_t depth = 1;

	if (add_path(f, "path", false) < 0 ||
	    field_int(c, FIELD("depth"), &depth) < 0)
		return -1;
	file_call_add(f, service_number(c, (uint64_t)depth));
	return admit(f);
}

int envd_remove(struct call *c)
{
	struct file_call *f = file_call_new(c, SERVICE_ENVD "remove", &done);

	call_answer(c, 200, json_object());
	return add_path(f, "path", true) < 0 ? -1 : admit(f);
}

/* Watchers that are polled. They live in the guest, and so as long as it. */

static int add_watched(struct file_call *f)
{
	if (add_path(f, "path", false) < 0 || add_flag(f, "recursive") < 0)
		return -1;
	return add_flag(f, "includeEntry");
}

int envd_create_watcher(struct call *c)
{
	struct file_call *f =
		file_call_new(c, SERVICE_ENVD "watcher-start", &done);
	char id[ID_SIZE];

	if (add_watched(f) < 0)
		return -1;
	id_new(WATCHER_PREFIX, id);
	file_call_add(f, id);
	call_answer(c, 200, json_pack("{ss}", "watcherId", id));
	return admit(f);
}

static int admit_for_watcher(struct file_call *f)
{
	const char *id = "";

	if (field_string(f->call, FIELD("watcherId"), &id) < 0)
		return -1;
	if (!id_is(WATCHER_PREFIX, slice_str(id)))
		return call_fail(f->call, API_NOT_FOUND,
				 "there is no such watcher");
	file_call_add(f, id);
	return admit(f);
}

int envd_get_watcher_events(struct call *c)
{
	return admit_for_watcher(
		file_call_new(c, SERVICE_ENVD "watcher-read", &polled));
}

int envd_remove_watcher(struct call *c)
{
	call_answer(c, 200, json_object());
	return admit_for_watcher(
		file_call_new(c, SERVICE_ENVD "watcher-stop", &done));
}

/* A watch that is streamed */

/* In the call's arena. */
struct dir_watch {
	struct rpc_stream stream;
	struct file_call *request;
	struct service *service;
};

static void release(struct rpc_stream *s)
{
	service_free(TAKE(CONTAINER_OF(s, struct dir_watch, stream)->service));
}

static int on_watch_record(void *owner, struct record *r)
{
	struct dir_watch *w = owner;

	if (r->type == RECORD_READY) {
		rpc_stream_send(&w->stream, S("{\"start\":{}}"));
		return 0;
	}

	json_t *event = w->stream.begun ? entry_event_json(r) : NULL;
	if (event == NULL)
		return -1;
	if (json_is_null(event)) {
		call_refuse(w->stream.call, API_OPERATION_FAILED,
			    "too much has changed: events were lost");
		rpc_stream_end(&w->stream);
	} else if (!rpc_stream_send_json(
			   &w->stream,
			   json_pack("{so}", "filesystem", event))) {
		service_pause(w->service, true);
	}
	return 0;
}

static void on_watch_end(void *owner, const struct service_failure *f)
{
	struct dir_watch *w = owner;

	if (f != NULL)
		rpc_refuse_service(w->stream.call, f);
	if (f != NULL && f->of_keeper)
		rpc_stream_explain_loss(&w->stream, &f->cause);
	rpc_stream_end(&w->stream);
}

static void on_gone(void *owner)
{
	rpc_stream_stop(&((struct dir_watch *)owner)->stream);
}

static void on_drain(void *owner)
{
	service_pause(((struct dir_watch *)owner)->service, false);
}

static void follow(struct call *c)
{
	static const struct call_events events = {on_gone, on_drain,
						  .resumable = true};
	static const struct service_ops ops = {on_watch_record, on_watch_end};
	struct dir_watch *w = c->state;

	call_hold(c, &events, w);
	rpc_stream_start(&w->stream);
	w->service = service_start(c->server, c->sandbox->id, w->request->user,
				   w->request->argv.items, &ops, w);
}

void envd_watch_follow(struct call *c)
{
	sandboxes_when_running(c, follow);
}

int envd_watch_dir(struct call *c)
{
	struct dir_watch *w = arena_alloc(&c->arena, 1, sizeof(*w));

	w->stream = (struct rpc_stream){c, release, "{\"keepalive\":{}}"};
	w->request = file_call_new(c, SERVICE_ENVD "watch", NULL);
	c->state = w;
	if (rpc_stream_read(&w->stream) < 0 || add_watched(w->request) < 0)
		return -1;
	return admit(w->request);
}
