#include "client/attach.h"

#include <errno.h>
#include <signal.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "http/websocket.h"
#include "sandbox/spec.h"

#define MESSAGE_MAX (4 * MIB)
#define INPUT_CHUNK (48 * KIB)
#define RESUME_MS 30000
#define RESUME_PAUSE_MS 250

static const int watched[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};

struct signal_watch {
	struct sigwatch watch;
	struct attachment *attachment;
};

struct attachment {
	struct api *api;
	const struct attach_options *options;
	struct http_msg head;
	struct http_stream *stream; /* NULL while there is none */
	uint16_t refusal;	    /* its status, if this is no WebSocket */
	struct buf refusal_text;
	struct ws_reader frames;
	json_int_t seq;
	json_int_t input_seq, accepted_seq, output_seq; /* each the last */
	bool started, leaving, over;
	uint64_t cut_ms; /* since when we try to resume; or 0 */

	struct watch input;
	bool input_open;
	struct signal_watch signals[ARRAY_LEN(watched)];
	bool raw;
	struct termios saved; /* if raw */

	int result;
	struct err *e;
};

static void disconnect(struct attachment *t)
{
	if (t->stream != NULL)
		t->stream->ops->close(t->stream);
	t->stream = NULL;
	watch_stop(&t->input);
	loop_stop(t->api->loop);
}

static void conclude(struct attachment *t, int result)
{
	disconnect(t);
	t->over = true;
	t->result = result;
	for (size_t i = 0; i < ARRAY_LEN(t->signals); i++)
		sigwatch_stop(&t->signals[i].watch);
	if (TAKE_LEAVING(t->raw, false))
		tcsetattr(STDIN_FILENO, TCSADRAIN, &t->saved);
}

static void lose(struct attachment *t, const char *why)
{
	conclude(
		t,
		err_set(t->e, ERR_UNAVAILABLE,
			"%s; the command runs on, and `airlock sandbox logs %s %s` shows its output",
			why, strrchr(t->options->sandbox, '/') + 1,
			text_of(t->options->session, "process_id")));
}

/* Takes message. False asks the caller to wait for on_drain(). */
static bool say(struct attachment *t, json_t *message)
{
	json_object_set_new(message, "seq", json_integer(++t->seq));
	AUTO(freep) char *text = json_dumps(message, JSON_COMPACT);

	json_decref(message);
	return t->stream != NULL &&
	       ws_send(t->stream, HTTP_CLIENT, WS_TEXT, slice_str(text));
}

static bool say_input(struct attachment *t, json_t *message)
{
	bool room = say(t, message);

	t->input_seq = t->seq;
	return room;
}

/* What we send */

static void end_input(struct attachment *t)
{
	t->input_open = false;
	watch_stop(&t->input);
	say_input(t, json_pack("{ss}", "type", "close_stdin"));
}

static void on_input(struct watch *w, UNUSED int events)
{
	struct attachment *t = CONTAINER_OF(w, struct attachment, input);
	AUTO(buf_fini) struct buf text = buf_new(2 * INPUT_CHUNK);
	uint8_t data[INPUT_CHUNK];
	ssize_t n = read(STDIN_FILENO, data, sizeof(data));

	if (n < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	/* The command must not take a part of its input for all of it. */
	if (n < 0 && !t->raw) {
		conclude(t, err_sys(t->e, "read standard input"));
		return;
	}
	if (n <= 0) {
		end_input(t);
		return;
	}
	text_base64(&text, slice_of(data, (size_t)n));
	if (!say_input(t, json_pack("{ss ss%}", "type", "input", "data_base64",
				    buf_slice(&text).ptr, buf_len(&text))))
		watch_stop(w);
}

static void on_drain(void *owner)
{
	struct attachment *t = owner;

	if (t->input_open && t->cut_ms == 0)
		watch_set(&t->input, WATCH_READ);
}

struct winsize attach_window(void)
{
	struct winsize size = {0};

	if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) < 0 || size.ws_col == 0 ||
	    size.ws_row == 0)
		return (struct winsize){.ws_col = 80, .ws_row = 24};
	return size;
}

/* On a connection of its own: ours may be full of input that is not read. */
static int send_signal(const struct attachment *t, int signo, struct err *e)
{
	AUTO(api_close) struct api aside = {0};
	json_auto_t *body = json_pack("{si}", "signal", signo);
	AUTO(freep)
	char *process = api_escape(text_of(t->options->session, "process_id"));
	AUTO(freep)
	char *path = xasprintf("%s/processes/%s:signal", t->options->sandbox,
			       process);

	api_share(t->api, &aside);
	return api_call(&aside, &(struct api_request){"POST", path, body}, NULL,
			e);
}

static void send_size(struct attachment *t)
{
	struct winsize size = attach_window();

	if (t->raw)
		say(t, json_pack("{ss si si}", "type", "resize", "cols",
				 size.ws_col, "rows", size.ws_row));
}

static void on_signal(struct sigwatch *w, int signo)
{
	struct attachment *t =
		CONTAINER_OF(w, struct signal_watch, watch)->attachment;

	if (signo == SIGWINCH) {
		if (t->cut_ms == 0)
			send_size(t);
		return;
	}
	/* A shell ignores most signals, so it is hung up on. */
	if (send_signal(t, t->raw ? SIGHUP : signo, t->e) < 0 &&
	    t->e->code != ERR_NOT_FOUND)
		conclude(t, err_wrap(t->e, "pass on a signal"));
	else if (t->raw)
		conclude(t, 128 + signo);
}

static void make_raw(struct attachment *t)
{
	if (tcgetattr(STDIN_FILENO, &t->saved) < 0)
		return;
	struct termios modes = t->saved;

	cfmakeraw(&modes);
	t->raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &modes) == 0;
}

static bool is_ignored(int signo)
{
	struct sigaction now;

	return sigaction(signo, NULL, &now) == 0 && now.sa_handler == SIG_IGN;
}

/* What we hear. Each may conclude. */

static void on_started(struct attachment *t, UNUSED const json_t *event)
{
	const struct attach_options *o = t->options;

	t->cut_ms = 0;
	if (TAKE_LEAVING(t->started, true)) {
		send_size(t);
		on_drain(t);
		return;
	}
	/* A command would wait for a reader that has left without a word. */
	if (o->detach) {
		t->leaving = true;
		say(t, json_pack("{ss}", "type", "close"));
		return;
	}
	for (size_t i = 0; o->signals && i < ARRAY_LEN(watched); i++) {
		if (is_ignored(watched[i]))
			continue;
		t->signals[i].attachment = t;
		sigwatch_start(&t->signals[i].watch, t->api->loop, watched[i],
			       on_signal);
	}
	if (o->terminal && o->input)
		make_raw(t);
	t->input_open = o->input;
	on_drain(t);
}

/* As a command that writes to a pipe that nobody reads. */
static void break_off(struct attachment *t)
{
	struct err ignored;

	if (t->options->signals) {
		UNUSED int gone = send_signal(t, SIGPIPE, &ignored);
	}
	conclude(t, t->e->sys == EPIPE ? 128 + SIGPIPE : -1);
}

static void on_output(struct attachment *t, const json_t *event)
{
	AUTO(buf_fini) struct buf data = buf_new(MESSAGE_MAX);
	bool is_error = strcmp(text_of(event, "type"), "stderr") == 0;

	if (t->options->json)
		return;
	if (!text_unbase64(&data, slice_str(text_of(event, "data_base64"))))
		conclude(t, err_set(t->e, ERR_FAILED,
				    "the server's output is not base64"));
	else if (t->options->escape)
		log_say("%.*s", SLICE_FMT(slice_trim(buf_slice(&data))));
	else if (fd_write_all(is_error ? STDERR_FILENO : STDOUT_FILENO,
			      buf_slice(&data), t->e) < 0)
		break_off(t);
}

static void on_resync(struct attachment *t, UNUSED const json_t *event)
{
	if (t->output_seq == 0)
		log_say("the command's earlier output is no longer kept");
}

static void on_exited(struct attachment *t, const json_t *event)
{
	const json_t *code = json_object_get(event, "exit_code");
	json_int_t status =
		json_is_integer(code) ? json_integer_value(code) : -1;

	if (strcmp(text_of(event, "status"), "timed_out") == 0) {
		conclude(t, STATUS_TIMEOUT);
		log_say("the command timed out");
	} else if (status < 0 || status > UINT8_MAX) {
		conclude(t, err_set(t->e, ERR_FAILED,
				    "the command's status is unknown"));
	} else {
		conclude(t, (int)status);
	}
}

static void on_fault(struct attachment *t, const json_t *event)
{
	conclude(t, err_set(t->e, ERR_FAILED, "%s", text_of(event, "message")));
}

static void on_closed(struct attachment *t, const json_t *event)
{
	const char *reason = text_of(event, "reason");

	if (strcmp(reason, "backend_reconnecting") == 0)
		conclude(
			t,
			err_set(t->e, ERR_FAILED,
				"the sandbox was suspended; if that kept its memory, process %s goes on when it wakes",
				text_of(t->options->session, "process_id")));
	else
		conclude(t, err_set(t->e, ERR_FAILED,
				    "the session was closed: %s", reason));
}

static const struct {
	const char *type;
	void (*handle)(struct attachment *t, const json_t *event);
} handlers[] = {
	{"process_started", on_started}, {"stdout", on_output},
	{"stderr", on_output},		 {"resync_required", on_resync},
	{"process_exited", on_exited},	 {"error", on_fault},
	{"closed", on_closed},
};

/* A stream that is resumed begins again with all that is kept. */
static bool is_news(struct attachment *t, const json_t *event)
{
	const char *type = text_of(event, "type");
	json_int_t seq = json_integer_value(json_object_get(event, "seq"));

	if (strcmp(type, "input_accepted") == 0 ||
	    strcmp(type, "control_accepted") == 0)
		t->accepted_seq = seq;
	if (strcmp(type, "stdout") != 0 && strcmp(type, "stderr") != 0)
		return true;
	if (seq <= t->output_seq)
		return false;
	if (t->output_seq > 0 && seq - 1 > t->output_seq)
		lose(t, "some output was lost while the stream was cut");
	t->output_seq = seq;
	return !t->over;
}

static void on_event(struct attachment *t, struct slice text)
{
	json_auto_t *event = json_loadb((const char *)text.ptr, text.len,
					JSON_ALLOW_NUL, NULL);
	bool prints = t->options->json && t->cut_ms == 0;

	if (t->leaving || !is_news(t, event))
		return;
	for (size_t i = 0; i < ARRAY_LEN(handlers); i++) {
		if (strcmp(text_of(event, "type"), handlers[i].type) != 0)
			continue;
		if (prints && print_json(event, t->e) < 0)
			break_off(t);
		else
			handlers[i].handle(t, event);
	}
}

/* The connection */

/* Resumes, unless we cannot know how much input has arrived. */
static void on_cut(struct attachment *t, const char *why)
{
	if (t->leaving) {
		conclude(t, 0);
	} else if (t->refusal != 0) {
		conclude(t, api_refusal(t->refusal, buf_slice(&t->refusal_text),
					t->e));
	} else if (!t->started || t->accepted_seq < t->input_seq) {
		lose(t, why);
	} else {
		disconnect(t);
		if (t->cut_ms == 0)
			t->cut_ms = loop_now_ms(t->api->loop);
	}
}

static void on_end(void *owner, UNUSED struct http_msg *trailers)
{
	on_cut(owner, "the server hung up");
}

static void on_error(void *owner, const struct err *e,
		     UNUSED enum http_fate fate)
{
	struct attachment *t = owner;

	t->stream = NULL;
	on_cut(t, e->text);
}

static void on_head(void *owner, struct http_msg *head)
{
	struct attachment *t = owner;

	if (http_is_interim(head) || ws_granted(&t->head, head))
		return;
	t->refusal = head->status;
	if (!head->has_body || head->websocket)
		on_end(t, NULL);
}

static void on_body(void *owner, struct slice data)
{
	struct attachment *t = owner;
	struct ws_message m;

	if (t->refusal != 0) {
		buf_put(&t->refusal_text, data);
		return;
	}
	while (t->stream != NULL && data.len > 0) {
		int got = ws_read(&t->frames, &data, &m, t->e);

		if (got < 0)
			conclude(t, -1);
		else if (got > 0 && m.opcode == WS_TEXT)
			on_event(t, m.data);
		else if (got > 0 && m.opcode == WS_PING)
			ws_send(t->stream, HTTP_CLIENT, WS_PONG, m.data);
		else if (got > 0 && m.opcode == WS_CLOSE)
			on_end(t, NULL);
	}
}

static const char *id_of(const json_t *session)
{
	const char *id = text_of(session, "session_id");

	return id[0] != '\0' ? id : text_of(session, "id");
}

/* Runs one connection to its end. Fails if that could not be made. */
static int listen_once(struct attachment *t, const json_t *session,
		       struct err *e)
{
	static const struct http_stream_events events = {
		on_head, on_body, on_end, on_drain, on_error};
	const json_t *way = json_object_get(session, "attach");
	struct slice token = slice_str(text_of(way, "token"));
	AUTO(freep) char *id = api_escape(id_of(session));
	AUTO(freep) char *path = xasprintf("/v1/sessions/%s/attach", id);

	if (!http_is_token(token) || token.len + strlen(path) > HTTP_HEAD_MAX)
		return err_set(e, ERR_FAILED,
			       "the server gave no attach token");
	if (api_stream(t->api, &t->stream, e) < 0)
		return -1;
	t->stream->events = &events;
	t->stream->owner = t;
	api_head(t->api, "GET", path, token, &t->head);
	ws_ask(&t->head);
	ws_reader_init(&t->frames, HTTP_CLIENT, MESSAGE_MAX);
	t->stream->ops->send_head(t->stream, &t->head);
	while (t->stream != NULL)
		loop_run(t->api->loop);
	ws_reader_fini(&t->frames);
	http_msg_fini(&t->head);
	return 0;
}

int attach_renew(struct api *a, const char *sandbox, const char *id,
		 json_t **session, struct err *e)
{
	AUTO(freep) char *escaped = api_escape(id);
	AUTO(freep)
	char *path = xasprintf("%s/sessions/%s:token", sandbox, escaped);

	return api_call(a, &(struct api_request){"POST", path}, session, e);
}

static void on_pause_over(struct timer *t)
{
	loop_stop(t->loop);
}

/* Signals are heard meanwhile. */
static void pause_briefly(struct attachment *t)
{
	struct timer pause;

	timer_init(&pause, t->api->loop, on_pause_over);
	timer_start(&pause, RESUME_PAUSE_MS);
	while (!t->over && timer_running(&pause))
		loop_run(t->api->loop);
	timer_stop(&pause);
}

static void resume(struct attachment *t)
{
	const struct attach_options *o = t->options;
	json_auto_t *session = NULL;
	struct err e;

	if (loop_now_ms(t->api->loop) > t->cut_ms + RESUME_MS) {
		lose(t, "the server has gone");
		return;
	}
	int result = attach_renew(t->api, o->sandbox, id_of(o->session),
				  &session, &e);
	if (result == 0 && !t->over)
		result = listen_once(t, session, &e);
	if (result < 0 && e.code == ERR_NOT_FOUND && !t->over)
		conclude(t, err_set(t->e, e.code, "%s", e.text));
	if (!t->over)
		pause_briefly(t);
}

int attach(struct api *a, const struct attach_options *options, struct err *e)
{
	struct attachment t = {a, options, .refusal_text = buf_new(64 * KIB),
			       .e = e};

	watch_init(&t.input, a->loop, STDIN_FILENO, on_input);
	if (listen_once(&t, options->session, e) < 0)
		return -1;
	while (!t.over)
		resume(&t);
	buf_fini(&t.refusal_text);
	return t.result;
}

int attach_new(struct api *a, const json_t *body, struct attach_options options,
	       struct err *e)
{
	AUTO(freep) char *path = xasprintf("%s/commands", options.sandbox);
	json_auto_t *session = NULL;

	if (api_call(a, &(struct api_request){"POST", path, body}, &session,
		     e) < 0)
		return -1;
	options.session = session;
	int status = attach(a, &options, e);
	if (status == 0 && options.detach && !options.json)
		return print_text(text_of(session, "process_id"), e);
	return status;
}
