#include "client/api.h"

#include <fcntl.h>
#include <openssl/ssl.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"

#define URL_USUAL "http://127.0.0.1:8080"
#define KEY_MAX (4 * KIB)
#define PATIENCE_MS 360000 /* of silence; a sandbox may have to boot */
#define POLL_FIRST_US 2000
#define POLL_LONGEST_US 250000

static const char *setting(const struct cli_args *args, const char *option,
			   const char *variable)
{
	const char *value = cli_value(args, option);

	if (value == NULL)
		value = getenv(variable);
	return value != NULL && value[0] != '\0' ? value : NULL;
}

static struct slice key_of(const struct api *a)
{
	return slice_trim(buf_slice(&a->key));
}

static int read_key(struct api *a, struct err *e)
{
	const char *path = cli_value(a->args, "key-file");

	/* The error does not quote the path, which may be the key itself. */
	if (path == NULL)
		buf_put(&a->key, slice_str(getenv("AIRLOCK_API_KEY")));
	else if (file_read(AT_FDCWD, path, &a->key, e) < 0)
		return err_set(e, e->code, "--key-file: cannot read it: %s",
			       e->sys != 0 ? strerror(e->sys) : "too long");
	if (a->key.bad || (key_of(a).len > 0 && !http_is_value(key_of(a))))
		return err_set(e, ERR_INVALID,
			       "the API key must be one short line");
	return 0;
}

int api_open(struct api *a, const struct cli_args *args, struct err *e)
{
	const char *url = setting(args, "url", "AIRLOCK_URL");

	*a = (struct api){loop_new(), args, .key = buf_new_wiped(KEY_MAX)};
	if (origin_init(&a->origin, url != NULL ? url : URL_USUAL,
			setting(args, "ca", "AIRLOCK_CA"), e) < 0 ||
	    read_key(a, e) < 0)
		return -1;
	if (key_of(a).len > 0 && !origin_is_private(&a->origin) &&
	    !cli_flag(args, "plain-http"))
		return err_set(
			e, ERR_DENIED,
			"the key would cross the network in the clear; use an https:// URL, or give --plain-http");
	return 0;
}

void api_share(const struct api *a, struct api *out)
{
	*out = (struct api){loop_new(), a->args, a->origin,
			    buf_new_wiped(KEY_MAX)};
	buf_put(&out->key, key_of(a));
	if (out->origin.verifier != NULL)
		SSL_CTX_up_ref(out->origin.verifier);
}

static void hang_up(struct api *a)
{
	struct err e;

	err_fill(&e, ERR_FAILED, "the connection was closed");
	if (a->session != NULL)
		a->session->ops->end(a->session, &e);
}

void api_close(struct api *a)
{
	hang_up(a);
	loop_free(TAKE(a->loop));
	origin_fini(&a->origin);
	buf_fini(&a->key);
}

static void on_room(UNUSED void *owner)
{
}

static void on_session_close(void *owner)
{
	((struct api *)owner)->session = NULL;
}

int api_stream(struct api *a, struct http_stream **out, struct err *e)
{
	static const struct http_session_events events = {
		.on_room = on_room, .on_close = on_session_close};
	struct conn *conn = NULL;

	loop_poll(a->loop); /* the server may have hung up meanwhile */
	*out = a->session != NULL ? a->session->ops->open(a->session) : NULL;
	if (*out != NULL)
		return 0;
	hang_up(a);
	if (origin_dial(&a->origin, a->loop, &conn, e) < 0)
		return -1;
	a->session = h1_new(conn, HTTP_CLIENT, &events, a);
	*out = a->session->ops->open(a->session);
	REQUIRE(*out != NULL);
	return 0;
}

void api_head(const struct api *a, const char *method, const char *path,
	      struct slice bearer, struct http_msg *out)
{
	*out = (struct http_msg){
		.method = slice_str(method),
		.scheme = a->origin.tls ? S("https") : S("http"),
		.authority = a->origin.authority,
	};
	out->target =
		arena_join(&out->arena, a->origin.prefix, slice_str(path));
	http_add(out, S("User-Agent"), S("airlock/" AIRLOCK_VERSION));
	if (bearer.len > 0)
		http_add(out, S("Authorization"),
			 arena_join(&out->arena, S("Bearer "), bearer))
			->secret = true;
}

char *api_escape(const char *text)
{
	AUTO(buf_fini) struct buf out = buf_new(3 * strlen(text) + 1);

	for (const char *c = text; *c != '\0'; c++) {
		if (ascii_is_alnum((uint8_t)*c) || *c == '_' || *c == '-')
			buf_u8(&out, (uint8_t)*c);
		else
			buf_printf(&out, "%%%02X", (uint8_t)*c);
	}
	return slice_dup(buf_slice(&out));
}

static json_t *parse(struct slice text)
{
	return json_loadb((const char *)text.ptr, text.len, JSON_ALLOW_NUL,
			  NULL);
}

int api_refusal(uint16_t status, struct slice body, struct err *e)
{
	json_auto_t *answer = parse(body);
	const json_t *wrapped = json_object_get(answer, "error");
	const char *message =
		text_of(wrapped != NULL ? wrapped : answer, "message");
	enum err_code code = status == 404 ? ERR_NOT_FOUND : ERR_FAILED;

	if (message[0] == '\0')
		return err_set(e, code, "the server answered %u %.*s", status,
			       SLICE_FMT(http_reason(status)));
	return err_set(e, code, "%s%s", message,
		       status == 401 ? " (here: set AIRLOCK_API_KEY)" : "");
}

struct exchange {
	struct api *api;
	const struct api_request *request;
	struct http_stream *stream; /* NULL once over */
	struct timer patience;
	bool sending, repeatable;
	uint16_t status;
	struct buf answer;
	int result;
	struct err *e;
};

static void conclude(struct exchange *x, int result)
{
	if (x->stream != NULL)
		x->stream->ops->close(x->stream);
	x->stream = NULL;
	x->result = result;
	timer_stop(&x->patience);
	loop_stop(x->api->loop);
}

static bool succeeded(const struct exchange *x)
{
	return x->status >= 200 && x->status < 300;
}

static void on_drain(void *owner)
{
	struct exchange *x = owner;
	uint8_t data[64 * KIB];

	timer_start(&x->patience, PATIENCE_MS);
	while (x->sending) {
		ssize_t n = read(*x->request->source, data, sizeof(data));

		x->sending = n > 0;
		if (n < 0)
			conclude(x, err_sys(x->e, "read"));
		else if (n == 0)
			x->stream->ops->send_end(x->stream,
						 &(struct http_msg){0});
		else if (!x->stream->ops->send_body(x->stream,
						    slice_of(data, (size_t)n)))
			return;
	}
}

static void on_head(void *owner, struct http_msg *head)
{
	struct exchange *x = owner;

	if (http_is_interim(head))
		return;
	x->status = head->status;
	x->sending = false;
	if (!head->has_body)
		conclude(x, 0);
}

static void on_body(void *owner, struct slice data)
{
	struct exchange *x = owner;

	if (succeeded(x) && x->request->sink != NULL) {
		if (fd_write_all(*x->request->sink, data, x->e) < 0) {
			conclude(x, -1);
			return;
		}
	} else {
		buf_put(&x->answer, data);
	}
	timer_start(&x->patience, PATIENCE_MS);
	if (x->answer.bad)
		conclude(x, err_set(x->e, ERR_LIMIT,
				    "the server's answer is too long"));
}

static void on_end(void *owner, UNUSED struct http_msg *trailers)
{
	conclude(owner, 0);
}

static void on_error(void *owner, const struct err *e, enum http_fate fate)
{
	struct exchange *x = owner;

	x->stream = NULL;
	x->repeatable = fate != HTTP_BROKEN && x->request->source == NULL;
	*x->e = *e;
	conclude(x, err_wrap(x->e, "the connection to the server"));
}

static void on_patience_over(struct timer *t)
{
	struct exchange *x = CONTAINER_OF(t, struct exchange, patience);

	conclude(x, err_set(x->e, ERR_TIMEOUT, "the server does not answer"));
}

static int exchange(struct exchange *x, const struct http_msg *head,
		    const char *body)
{
	static const struct http_stream_events events = {
		on_head, on_body, on_end, on_drain, on_error};

	x->repeatable = false;
	if (api_stream(x->api, &x->stream, x->e) < 0)
		return -1;
	x->stream->events = &events;
	x->stream->owner = x;
	x->stream->ops->send_head(x->stream, head);
	if (body != NULL) {
		x->stream->ops->send_body(x->stream, slice_str(body));
		x->stream->ops->send_end(x->stream, &(struct http_msg){0});
	}
	x->sending = x->request->source != NULL;
	timer_init(&x->patience, x->api->loop, on_patience_over);
	on_drain(x);
	while (x->stream != NULL)
		loop_run(x->api->loop);
	return x->result;
}

static void describe_body(const struct api_request *r, const char *body,
			  struct http_msg *head)
{
	uint8_t nonce[16], room[2 * sizeof(nonce)];
	struct buf key = buf_over(room, sizeof(room));

	REQUIRE(getentropy(nonce, sizeof(nonce)) == 0);
	text_hex(&key, slice_of(nonce, sizeof(nonce)));
	if (strcmp(r->method, "GET") != 0)
		http_add(head, S("Idempotency-Key"),
			 arena_copy(&head->arena, buf_slice(&key)));
	head->has_body = body != NULL || r->source != NULL;
	head->has_length = body != NULL;
	head->length = slice_str(body).len;
	if (head->has_body)
		http_add(head, S("Content-Type"),
			 body != NULL ? S("application/json")
				      : S("application/octet-stream"));
}

static int read_answer(const struct exchange *x, json_t **out, struct err *e)
{
	if (!succeeded(x))
		return api_refusal(x->status, buf_slice(&x->answer), e);
	if (out == NULL)
		return 0;

	json_auto_t *answer = parse(buf_slice(&x->answer));
	if (!json_is_object(answer))
		return err_set(
			e, ERR_FAILED,
			"the answer is not JSON; is that airlock's URL?");
	*out = TAKE(answer);
	return 0;
}

int api_call(struct api *a, const struct api_request *request, json_t **out,
	     struct err *e)
{
	AUTO(http_msg_fini) struct http_msg head = {0};
	AUTO(freep) char *body = json_dumps(request->body, JSON_COMPACT);
	struct exchange x = {a, request, .answer = buf_new(API_ANSWER_MAX),
			     .e = e};

	if (a->origin.prefix.len + strlen(request->path) > HTTP_HEAD_MAX)
		return err_set(e, ERR_LIMIT, "a name or a path is too long");
	api_head(a, request->method, request->path, key_of(a), &head);
	describe_body(request, body, &head);
	int result = exchange(&x, &head, body);
	if (x.repeatable)
		result = exchange(&x, &head, body);
	if (result == 0)
		result = read_answer(&x, out, e);
	buf_fini(&x.answer);
	return result;
}

int api_each(struct api *a, const char *path,
	     int (*visit)(void *arg, json_t *item, struct err *e), void *arg,
	     struct err *e)
{
	AUTO(freep) char *cursor = xstrdup("");

	do {
		AUTO(freep)
		char *target =
			xasprintf("%s%slimit=1000%s%s", path,
				  strchr(path, '?') != NULL ? "&" : "?",
				  cursor[0] != '\0' ? "&cursor=" : "", cursor);
		json_auto_t *page = NULL;

		if (api_call(a, &(struct api_request){"GET", target}, &page,
			     e) < 0)
			return -1;
		const json_t *items = json_object_get(page, "data");
		for (size_t i = 0; i < json_array_size(items); i++)
			if (visit(arg, json_array_get(items, i), e) < 0)
				return -1;
		free(cursor);
		cursor = api_escape(text_of(page, "next_cursor"));
	} while (cursor[0] != '\0');
	return 0;
}

int api_await(struct api *a, const json_t *accepted, json_t **out,
	      struct err *e)
{
	AUTO(freep) char *id = api_escape(text_of(accepted, "operation_id"));
	AUTO(freep) char *path = xasprintf("/v1/operations/%s", id);

	for (useconds_t pause = POLL_FIRST_US;;
	     pause = MIN(pause + pause / 2, POLL_LONGEST_US)) {
		json_auto_t *op = NULL;

		if (api_call(a, &(struct api_request){"GET", path}, &op, e) < 0)
			return -1;
		const char *state = text_of(op, "state");
		if (strcmp(state, "succeeded") == 0) {
			*out = TAKE(op);
			return 0;
		}
		if (strcmp(state, "queued") != 0 &&
		    strcmp(state, "running") != 0)
			return err_set(e, ERR_FAILED, "%s: %s", state,
				       text_of(op, "terminal_error"));
		usleep(pause);
	}
}
