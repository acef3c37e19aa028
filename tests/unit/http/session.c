/* What depends on the order of events, or on a full socket, is staged here. */
#include "http/session.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/buf.h"
#include "unit/unit.h"

#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
#define SETTINGS "\0\0\0\4\0\0\0\0\0"
#define GET "GET / HTTP/1.1\r\nHost: a.example\r\n\r\n"

/* One session, whose peer never reads. */
static struct {
	struct loop *loop;
	struct http_session *session;
	int peer;
	size_t requests;
	struct err error; /* of the last stream to fail */
	enum http_fate fate;
} rig;

static void on_error(UNUSED void *owner, const struct err *e,
		     enum http_fate fate)
{
	rig.error = *e;
	rig.fate = fate;
}

static void on_head(UNUSED void *owner, UNUSED struct http_msg *head)
{
}

static const struct http_stream_events stream_events = {.on_head = on_head,
							.on_error = on_error};

static void hold_request(UNUSED void *owner, struct http_stream *s,
			 UNUSED struct http_msg *head,
			 UNUSED const struct err *fault)
{
	s->events = &stream_events;
}

static void answer_request(UNUSED void *owner, struct http_stream *s,
			   UNUSED struct http_msg *head,
			   UNUSED const struct err *fault)
{
	rig.requests++;
	s->ops->send_head(s, &(struct http_msg){.status = 204});
	s->ops->close(s);
}

static void on_room(UNUSED void *owner)
{
}

static void on_close(UNUSED void *owner)
{
	rig.session = NULL;
}

static const struct http_session_events holding = {hold_request, on_room,
						   on_close},
					answering = {answer_request, on_room,
						     on_close};

static void begin(bool http2, enum http_role role,
		  const struct http_session_events *events)
{
	int pair[2];

	assert_int_equal(
		socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
	assert_int_equal(setsockopt(pair[0], SOL_SOCKET, SO_SNDBUF,
				    &(int){4096}, sizeof(int)),
			 0);
	memset(&rig, 0, sizeof(rig));
	rig.loop = loop_new();
	rig.peer = pair[1];
	rig.session = (http2 ? h2_new : h1_new)(conn_new(rig.loop, pair[0]),
						role, events, NULL);
}

static void feed(struct slice bytes)
{
	rig.session->ops->feed(rig.session, bytes);
}

static void hang_up(void)
{
	close(rig.peer);
	loop_run(rig.loop);
	assert_null(rig.session);
	loop_free(rig.loop);
}

static struct http_stream *ask(void)
{
	struct http_stream *s = rig.session->ops->open(rig.session);

	assert_non_null(s);
	s->events = &stream_events;
	s->ops->send_head(s, &(struct http_msg){.method = S("GET"),
						.scheme = S("https"),
						.authority = S("a.example"),
						.target = S("/")});
	loop_poll(rig.loop);
	return s;
}

TEST(stray_bytes_retire_a_connection_within_the_same_turn)
{
	begin(false, HTTP_CLIENT, &holding);
	feed(S("HTTP/1.1 200 OK\r\n"));
	assert_null(rig.session->ops->open(rig.session));
	hang_up();
}

TEST(only_a_reused_connection_that_said_nothing_leaves_a_request_unanswered)
{
	/* By version: a whole first answer, and the start of a second. */
	static const struct slice answers[][2] = {
		{S_INIT("HTTP/1.1 204 None\r\n\r\n"), S_INIT("HTTP/1.1 2")},
		{S_INIT(SETTINGS "\0\0\1\1\5\0\0\0\1\x89"),
		 S_INIT("\0\0\1\1\4\0\0\0\3\x88")},
	};
	static const enum http_fate fates[] = {HTTP_BROKEN, HTTP_UNANSWERED,
					       HTTP_BROKEN};

	for (size_t http2 = 0; http2 < 2; http2++) {
		for (size_t heard = 0; heard < ARRAY_LEN(fates); heard++) {
			begin(http2, HTTP_CLIENT, &holding);

			struct http_stream *s = ask();

			if (heard > 0) {
				feed(answers[http2][0]);
				s->ops->close(s);
				loop_poll(rig.loop);
				ask();
			}
			if (heard > 1)
				feed(answers[http2][1]);
			hang_up();
			assert_int_equal(rig.error.code, ERR_UNAVAILABLE);
			assert_int_equal(rig.fate, fates[heard]);
		}
	}
}

static bool is_reused_after(struct slice body, size_t piece_len)
{
	const struct http_msg post = {.method = S("POST"),
				      .authority = S("a.example"),
				      .target = S("/"),
				      .has_body = true};

	begin(false, HTTP_CLIENT, &holding);

	struct http_stream *s = rig.session->ops->open(rig.session);

	s->events = &stream_events;
	s->ops->send_head(s, &post);
	for (; body.len > 0; body = slice_skip(body, piece_len))
		s->ops->send_body(s, slice_head(body, piece_len));
	s->ops->send_end(s, &(struct http_msg){0});
	feed(S("HTTP/1.1 204 None\r\n\r\n"));
	s->ops->close(s);
	loop_poll(rig.loop);

	bool reused = rig.session != NULL;

	hang_up();
	return reused;
}

TEST(a_body_that_could_pass_for_a_request_retires_its_connection)
{
	for (size_t piece_len = 1; piece_len <= strlen(GET); piece_len++) {
		assert_false(is_reused_after(S(GET), piece_len));
		assert_true(is_reused_after(S("HTTP, or TTP/1.1"), piece_len));
	}
}

TEST(a_client_that_reads_no_answers_is_not_heard)
{
	const size_t many = 100000;
	size_t sent = 0;

	begin(false, HTTP_SERVER, &answering);
	while (sent < many && write(rig.peer, GET, strlen(GET)) > 0) {
		sent++;
		loop_poll(rig.loop);
	}
	assert_non_null(rig.session);
	assert_in_range(rig.requests, 1, sent - 1);
	assert_true(sent < many);
	hang_up();
}

TEST(refusals_that_go_unread_end_an_http2_connection)
{
	uint32_t id = 1;

	begin(true, HTTP_SERVER, &holding);
	feed(S(PREFACE SETTINGS));
	for (; rig.session != NULL && id < 100000; id += 2) {
		uint8_t room[32];
		struct buf request = buf_over(room, sizeof(room));

		buf_put(&request, S("\0\0\6\1\5"));
		buf_be32(&request, id);
		buf_put(&request, S("\x82\x87\x84\1\1a"));
		feed(buf_slice(&request));
		loop_poll(rig.loop);
	}
	assert_null(rig.session);
	assert_true(id / 2 > HTTP_STREAMS_MAX);
	hang_up();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			stray_bytes_retire_a_connection_within_the_same_turn),
		cmocka_unit_test(
			only_a_reused_connection_that_said_nothing_leaves_a_request_unanswered),
		cmocka_unit_test(
			a_body_that_could_pass_for_a_request_retires_its_connection),
		cmocka_unit_test(a_client_that_reads_no_answers_is_not_heard),
		cmocka_unit_test(
			refusals_that_go_unread_end_an_http2_connection),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
