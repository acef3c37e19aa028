/*
 * What E2B's SDKs ask of envd, the daemon that E2B has in each sandbox. Here
 * the server answers in its place, from outside.
 */
#include "server/data/file_call.h"
#include "server/envd/handlers.h"
#include "server/sandboxes.h"

#define INPUT_BODY_MAX (16 * MIB)

/* Asking neither wakes a sandbox, nor keeps it awake. */
static int check_health(struct call *c)
{
	if (c->sandbox->aim != SANDBOX_RUNNING)
		return call_fail(c, API_UPSTREAM, "The sandbox was not found");
	return call_answer(c, 204, NULL);
}

/* A browser asks this before an upload that is no plain form. */
static int allow_upload(struct call *c)
{
	http_add(&c->reply, S("access-control-allow-origin"), S("*"));
	http_add(&c->reply, S("access-control-allow-headers"), S("*"));
	return call_answer(c, 204, NULL);
}

#define RPC(path, body, ...)                                                   \
	{                                                                      \
		"POST", path, ACCESS_ENVD, body, .rpc = true, __VA_ARGS__      \
	}
#define PROCESS(method, ...) RPC("/process.Process/" method, __VA_ARGS__)
#define FILESYSTEM(method, ...)                                                \
	RPC("/filesystem.Filesystem/" method, __VA_ARGS__)

#define CONTROL(method, ...)                                                   \
	PROCESS(method, BODY_JSON, .then = envd_process_control, __VA_ARGS__)
#define FILE_CALL(method, handler)                                             \
	FILESYSTEM(method, BODY_JSON, .work = (handler),                       \
		   .then = file_call_start)

const struct route envd_routes[] = {
	{"GET", "/health", ACCESS_ENVD, .needs_no_token = true,
	 .work = check_health},
	{"GET", "/files", ACCESS_ENVD, .writes = true, .signed_for = "read",
	 .work = envd_download, .then = file_call_start},
	{"POST", "/files", ACCESS_ENVD, BODY_STREAMED, .signed_for = "write",
	 .work = envd_upload, .then = envd_upload_start},
	{"OPTIONS", "/files", ACCESS_ENVD, .signed_for = "write",
	 .work = allow_upload},

	PROCESS("Start", BODY_BYTES, .work = envd_process_start,
		.then = envd_process_follow),
	PROCESS("Connect", BODY_BYTES, .work = envd_process_connect,
		.then = envd_process_follow),
	PROCESS("List", BODY_JSON, .work = sandboxes_use,
		.then = envd_process_list),
	PROCESS("StreamInput", BODY_STREAMED, .work = envd_process_stream_input,
		.then = envd_process_take_input),
	CONTROL("SendInput", .work = envd_process_send_input,
		.body_max = INPUT_BODY_MAX),
	CONTROL("CloseStdin", .work = envd_process_close_stdin),
	CONTROL("SendSignal", .work = envd_process_signal),
	CONTROL("Update", .work = envd_process_update),

	FILE_CALL("Stat", envd_stat),
	FILE_CALL("MakeDir", envd_make_dir),
	FILE_CALL("Move", envd_move),
	FILE_CALL("ListDir", envd_list_dir),
	FILE_CALL("Remove", envd_remove),
	FILE_CALL("CreateWatcher", envd_create_watcher),
	FILE_CALL("GetWatcherEvents", envd_get_watcher_events),
	FILE_CALL("RemoveWatcher", envd_remove_watcher),
	FILESYSTEM("WatchDir", BODY_BYTES, .work = envd_watch_dir,
		   .then = envd_watch_follow),
	{0},
};

const struct route envd_port_routes[] = {
	{"*", "/{path...}", ACCESS_PORT, BODY_STREAMED, .writes = true,
	 .work = sandboxes_use, .then = envd_port_start},
	{0},
};
