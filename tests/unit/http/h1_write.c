#include "http/h1_write.h"

#include <sys/socket.h>
#include <unistd.h>

#include "unit/http/fields.h"

#define REQUEST(verb)                                                          \
	.method = S_INIT(verb), .target = S_INIT("/a?b"),                      \
	.authority = S_INIT("h.example")
#define LINE(verb) verb " /a?b HTTP/1.1\r\nHost: h.example\r\n"
#define LENGTH(n) .has_length = true, .length = (n)
#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define UPGRADE "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"

struct example {
	const char *wire;
	struct http_msg head;
	struct h1_writer writer;
	const char *fields, *body, *trailers; /* '|' divides the body */
	bool fails;
};

static int write_message(struct h1_writer *w, const struct example *x)
{
	AUTO(http_msg_fini) struct http_msg head = x->head, trailers = {0};

	add_fields(&head, x->fields);
	add_fields(&trailers, x->trailers);
	h1_write_head(w, &head);
	for (struct slice rest = slice_str(x->body); rest.len > 0;)
		if (h1_write_body(w, slice_cut(&rest, '|')) < 0)
			return -1;
	return head.has_body ? h1_write_end(w, &trailers) : 0;
}

static void check(const struct example *x)
{
	static const struct conn_events no_events;
	struct loop *loop = loop_new();
	struct h1_writer w = x->writer;
	char wire[KIB] = "";
	int pair[2];

	assert_int_equal(
		socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
	w.conn = conn_new(loop, pair[0]);
	conn_own(w.conn, &no_events, NULL);
	assert_int_equal(write_message(&w, x) < 0, x->fails);
	conn_abort(w.conn);
	loop_poll(loop);
	assert_true(read(pair[1], wire, sizeof(wire) - 1) > 0);
	assert_string_equal(wire, x->wire);
	close(pair[1]);
	loop_free(loop);
}

TEST(requests)
{
	static const struct example cases[] = {
		{LINE("GET") "B: 1\r\na: \r\n\r\n",
		 {REQUEST("GET")},
		 .fields = "B: 1\na:\n"},
		{LINE("GET") "Content-Length: 0\r\n\r\n",
		 {REQUEST("GET"), LENGTH(0)}},
		{LINE("POST") "Content-Length: 0\r\n\r\n", {REQUEST("POST")}},
		{LINE("PUT") "Content-Length: 3\r\n\r\nabc",
		 {REQUEST("PUT"), LENGTH(3), .has_body = true},
		 .body = "a||bc",
		 .trailers = "Lost: 1"},
		{LINE("GET") CHUNKED
		 "1\r\na\r\n10\r\n0123456789abcdef\r\n0\r\nSum: 1\r\n\r\n",
		 {REQUEST("GET"), .has_body = true},
		 .body = "a||0123456789abcdef",
		 .trailers = "Sum: 1"},
		{LINE("GET") UPGRADE, {REQUEST("GET"), .websocket = true}},
		{LINE("GET") "Connection: TE\r\nTE: trailers\r\n\r\n",
		 {REQUEST("GET"), .takes_trailers = true}},
		{LINE("GET") "Connection: close\r\n\r\n",
		 {REQUEST("GET")},
		 {.last = true}},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		check(&cases[i]);
}

TEST(responses)
{
	static const struct example cases[] = {
		{OK "Content-Length: 0\r\n\r\n", {.status = 200}},
		{"HTTP/1.1 299 \r\nContent-Length: 0\r\n\r\n",
		 {.status = 299, LENGTH(7)}},
		{"HTTP/1.1 200 Fine\r\n" CHUNKED "0\r\n\r\n",
		 {.status = 200, .reason = S_INIT("Fine"), .has_body = true}},
		{OK "Trailer: Sum\r\n" CHUNKED "1\r\na\r\n0\r\nSum: 1\r\n\r\n",
		 {.status = 200, LENGTH(1), .has_body = true},
		 .fields = "Trailer: Sum",
		 .body = "a",
		 .trailers = "Sum: 1"},
		{"HTTP/1.1 100 Continue\r\n\r\n",
		 {.status = 100, LENGTH(1)},
		 {.last = true}},
		{"HTTP/1.1 101 Go\r\n" UPGRADE "raw",
		 {.status = 101,
		  .reason = S_INIT("Go"),
		  .websocket = true,
		  .has_body = true},
		 .body = "raw"},
		{OK "Connection: close\r\n\r\nab",
		 {.status = 200, .has_body = true},
		 {.to_1_0 = true},
		 .body = "a|b",
		 .trailers = "Lost: 1"},
		{OK "Content-Length: 1\r\nConnection: keep-alive\r\n\r\na",
		 {.status = 200, LENGTH(1), .has_body = true},
		 {.to_1_0 = true},
		 .body = "a"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		check(&cases[i]);
}

/* The client would take such a body for its next response. */
TEST(a_response_that_can_have_no_body_gets_none)
{
	static const struct example cases[] = {
		{OK "Content-Length: 1\r\n\r\n",
		 {.status = 200, LENGTH(1), .has_body = true},
		 {.to_head = true},
		 .body = "a"},
		{OK "\r\n",
		 {.status = 200, .has_body = true},
		 {.to_head = true},
		 .body = "a"},
		{"HTTP/1.1 204 No Content\r\n\r\n",
		 {.status = 204, LENGTH(1), .has_body = true},
		 .body = "a"},
		{"HTTP/1.1 304 Not Modified\r\nContent-Length: 1\r\n\r\n",
		 {.status = 304, LENGTH(1), .has_body = true},
		 .body = "a"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		check(&cases[i]);
}

TEST(a_body_must_have_the_length_of_its_head)
{
	static const struct example cases[] = {
		{LINE("PUT") "Content-Length: 2\r\n\r\na",
		 {REQUEST("PUT"), LENGTH(2), .has_body = true},
		 .body = "a|bc",
		 .fails = true},
		{LINE("PUT") "Content-Length: 2\r\n\r\na",
		 {REQUEST("PUT"), LENGTH(2), .has_body = true},
		 .body = "a",
		 .fails = true},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		check(&cases[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(requests),
		cmocka_unit_test(responses),
		cmocka_unit_test(a_response_that_can_have_no_body_gets_none),
		cmocka_unit_test(a_body_must_have_the_length_of_its_head),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
