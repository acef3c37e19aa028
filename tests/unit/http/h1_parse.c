/*
 * Each input is read whole, a byte at a time and cut in two at every point.
 * What the parser makes of it is written down as a story, which must not
 * differ.
 */
#include "http/h1_parse.h"

#include "unit/http/fields.h"

#define GET "GET / HTTP/1.1\r\n"
#define POST "POST / HTTP/1.1\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"
#define UPGRADE "Connection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\n"

enum expecting {
	REQUESTS,
	RESPONSES,
	RESPONSES_TO_HEAD
};

struct example {
	struct slice input;
	const char *story;
};

static void tell_head(struct buf *story, const struct h1_parser *p)
{
	const struct http_msg *m = &p->msg;

	if (p->responses)
		buf_printf(story, "%u %.*s", m->status, SLICE_FMT(m->reason));
	else
		buf_printf(story, "%.*s %.*s", SLICE_FMT(m->method),
			   SLICE_FMT(m->target));
	if (m->authority.len > 0)
		buf_printf(story, " at %.*s|%.*s", SLICE_FMT(m->scheme),
			   SLICE_FMT(m->authority));
	if (m->has_length)
		buf_printf(story, " length=%ju", (uintmax_t)m->length);
	buf_str(story, m->websocket ? " websocket" : "");
	buf_str(story, p->is_1_0 ? " 1.0" : "");
	buf_str(story, p->keep_alive ? "\n" : " last\n");
	put_fields(story, m);
	buf_str(story, m->has_body ? "<" : "");
}

/* False after an error. The copy lets ASan see a slice that outlives its input.
 */
static bool feed(struct h1_parser *p, struct slice piece, struct buf *story)
{
	AUTO(freep) char *copy = slice_dup(piece);
	struct slice in = slice_of(copy, piece.len);
	struct err e;

	for (;;) {
		switch (h1_parse(p, &in, &e)) {
		case H1_ERROR:
			buf_str(story,
				e.code == ERR_LIMIT ? "[limit]" : "[invalid]");
			return false;
		case H1_MORE:
			assert_int_equal(in.len, 0);
			return true;
		case H1_HEAD:
			tell_head(story, p);
			break;
		case H1_BODY:
			buf_put(story, p->body);
			break;
		case H1_END:
			buf_str(story, ">");
			put_fields(story, &p->msg);
			break;
		}
	}
}

/* Feeds `first` bytes, and then `step` at a time. */
static char *story_of(enum expecting what, struct slice input, size_t first,
		      size_t step)
{
	AUTO(buf_fini) struct buf story = buf_new(MIB);
	AUTO(h1_parser_fini) struct h1_parser p = {0};
	bool going = true;

	h1_parser_init(&p, what != REQUESTS);
	p.to_head = what == RESPONSES_TO_HEAD;
	for (size_t n = first; going && input.len > 0; n = step) {
		going = feed(&p, slice_head(input, n), &story);
		input = slice_skip(input, n);
	}
	if (going && h1_parser_midway(&p))
		buf_str(&story,
			h1_parser_needs_eof(&p) ? "[until eof]" : "[midway]");
	return slice_dup(buf_slice(&story));
}

static void check(enum expecting what, struct slice input, const char *expected)
{
	for (size_t cut = 0; cut <= input.len; cut++) {
		AUTO(freep)
		char *story =
			story_of(what, input, cut, cut > 0 ? SIZE_MAX : 1);

		if (strcmp(story, expected) != 0)
			fail_msg("cut at %zu:\n%.*s\ngave:\n%s", cut,
				 SLICE_FMT(input), story);
	}
}

TEST(requests)
{
	static const struct example cases[] = {
		{S_INIT(GET "\r\n"), "GET /\n"},
		{S_INIT("\r\n\r\n" GET "\r\n\r\n"), "GET /\n"},
		{S_INIT(GET
			"Host:a\r\nX: \t b  c \t\r\nEmpty:\r\nx: \xe9\r\n\r\n"),
		 "GET /\nHost: a\nX: b  c\nEmpty: \nx: \xe9\n"},
		{S_INIT("GET /a%2f/..?q=\xc3\xa9 HTTP/1.1\r\n\r\n"),
		 "GET /a%2f/..?q=\xc3\xa9\n"},
		{S_INIT("OPTIONS * HTTP/1.1\r\n\r\n"), "OPTIONS *\n"},
		{S_INIT("GET http://a.example:81/b?c HTTP/1.1\r\n\r\n"),
		 "GET /b?c at http|a.example:81\n"},
		{S_INIT("GET https://a.example HTTP/1.1\r\n\r\n"),
		 "GET / at https|a.example\n"},
		{S_INIT("CONNECT a.example:443 HTTP/1.1\r\n\r\n"),
		 "CONNECT  at |a.example:443\n"},
		{S_INIT(GET "Connection: close\r\n\r\n"), "GET / last\n"},
		{S_INIT("GET / HTTP/1.0\r\n\r\n"), "GET / 1.0 last\n"},
		{S_INIT("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n"),
		 "GET / 1.0\n"},
		{S_INIT(POST "\r\n" GET "\r\n"), "POST /\nGET /\n"},
		{S_INIT(POST "Content-Length: 0\r\n\r\n"), "POST / length=0\n"},
		{S_INIT(POST "Content-Length: 16\r\n\r\n" GET GET "\r\n"),
		 "POST / length=16\n<" GET ">GET /\n"},
		{S_INIT(POST CHUNKED
			"\r\n1\r\na\r\n00A;x=y\r\n0\r\n\r\n56789\r\n0\r\n\r\n" GET
			"\r\n"),
		 "POST /\n<a0\r\n\r\n56789>GET /\n"},
		{S_INIT(POST CHUNKED "\r\n0\r\nSum: 1\r\nUpgrade: x\r\n\r\n"),
		 "POST /\n<>Sum: 1\n"},
		{S_INIT(GET), "[midway]"},
		{S_INIT(POST "Content-Length: 2\r\n\r\na"),
		 "POST / length=2\n<a[midway]"},
		{S_INIT(POST CHUNKED "\r\n0\r\n"), "POST /\n<[midway]"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		check(REQUESTS, cases[i].input, cases[i].story);
}

TEST(only_a_websocket_is_an_upgrade)
{
	static const struct example cases[] = {
		{S_INIT(GET UPGRADE "\r\n" GET "\r\n"),
		 "GET / websocket\nGET /\n"},
		{S_INIT(POST UPGRADE "\r\n"), "POST /\n"},
		{S_INIT("GET / HTTP/1.0\r\n" UPGRADE "\r\n"), "GET / 1.0\n"},
		{S_INIT(GET "Upgrade: websocket\r\n\r\n"), "GET /\n"},
		{S_INIT(GET "Connection: upgrade\r\nUpgrade: h2c\r\n\r\n" GET
			    "\r\n"),
		 "GET /\nGET /\n"},
		{S_INIT(GET UPGRADE "Content-Length: 1\r\n\r\na" GET "\r\n"),
		 "GET / length=1\n<a>GET /\n"},
		{S_INIT(POST UPGRADE CHUNKED "\r\n1\r\na\r\n0\r\n\r\n"),
		 "POST /\n<a>"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		check(REQUESTS, cases[i].input, cases[i].story);
}

TEST(responses)
{
	static const struct example cases[] = {
		{S_INIT(OK "Content-Length: 2\r\nA: b\r\n\r\nok"),
		 "200 OK length=2\nA: b\n<ok>"},
		{S_INIT("HTTP/1.1 200\r\nContent-Length: 0\r\n\r\n"),
		 "200  length=0\n"},
		{S_INIT(OK
			"Transfer-Encoding: Chunked\r\n\r\n2\r\nok\r\n0\r\nA: b\r\n\r\n"),
		 "200 OK\n<ok>A: b\n"},
		{S_INIT(OK "\r\n" OK), "200 OK last\n<" OK "[until eof]"},
		{S_INIT("HTTP/1.0 200 OK\r\nContent-Length: 1\r\n\r\na"),
		 "200 OK length=1 1.0 last\n<a>"},
		{S_INIT("HTTP/1.1 103 Early\r\nA: b\r\n\r\nHTTP/1.1 204 None\r\n\r\n"),
		 "103 Early\nA: b\n204 None\n"},
		{S_INIT("HTTP/1.1 100 Go\r\nContent-Length: 5\r\n\r\n"),
		 "100 Go length=5\n"},
		{S_INIT("HTTP/1.1 204 None\r\nContent-Length: 5\r\n\r\n"),
		 "204 None length=5\n"},
		{S_INIT("HTTP/1.1 304 Same\r\n" CHUNKED "\r\n"), "304 Same\n"},
		{S_INIT("HTTP/1.1 101 Go\r\n" UPGRADE "\r\n"),
		 "101 Go websocket\n"},
		{S_INIT(OK UPGRADE "Content-Length: 1\r\n\r\na"),
		 "200 OK length=1\n<a>"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		check(RESPONSES, cases[i].input, cases[i].story);
	check(RESPONSES_TO_HEAD,
	      S(OK "Content-Length: 5\r\n\r\n" OK CHUNKED "\r\n" OK "\r\n"),
	      "200 OK length=5\n200 OK\n200 OK\n");
}

TEST(malformed_first_lines)
{
	static const struct slice requests[] = {
		S_INIT("GET /\r\n\r\n"),
		S_INIT("GET / HTTP/0.9\r\n\r\n"),
		S_INIT("GET / HTTP/2.0\r\n\r\n"),
		S_INIT("GET / RTSP/1.0\r\n\r\n"),
		S_INIT("GET / HTTP/1.1 \r\n\r\n"),
		S_INIT("GET / HTTP/1.1\n\r\n"),
		S_INIT("GET  / HTTP/1.1\r\n\r\n"),
		S_INIT(" / HTTP/1.1\r\n\r\n"),
		S_INIT("\n" GET "\r\n"),
		S_INIT("\r" GET "\r\n"),
		S_INIT("GET /a b HTTP/1.1\r\n\r\n"),
		S_INIT("GET /a\tb HTTP/1.1\r\n\r\n"),
		S_INIT("GET /a\0b HTTP/1.1\r\n\r\n"),
		S_INIT("GET /a#b HTTP/1.1\r\n\r\n"),
		S_INIT("GET * HTTP/1.1\r\n\r\n"),
		S_INIT("GET a HTTP/1.1\r\n\r\n"),
		S_INIT("GET *:xxa.example/ HTTP/1.1\r\n\r\n"),
		S_INIT("GET ://a.example/ HTTP/1.1\r\n\r\n"),
		S_INIT("GET http:///a HTTP/1.1\r\n\r\n"),
	};
	static const struct slice responses[] = {
		S_INIT("HTTP/2.0 200 OK\r\n\r\n"),
		S_INIT("HTTP/1.1 099 Low\r\n\r\n"),
		S_INIT("HTTP/1.1 1000 High\r\n\r\n"),
		S_INIT("HTTP/1.1 200 O\0K\r\n\r\n"),
		S_INIT("HTTP/1.1 200 O\x1bK\r\n\r\n"),
		S_INIT("HTTP/1.1 200 OK\rA: b\r\n\r\n"),
		S_INIT("SSH-2.0-server\r\n\r\n"),
	};

	for (size_t i = 0; i < ARRAY_LEN(requests); i++)
		check(REQUESTS, requests[i], "[invalid]");
	for (size_t i = 0; i < ARRAY_LEN(responses); i++)
		check(RESPONSES, responses[i], "[invalid]");
	check(REQUESTS, S("POST / HTTP/1.0\r\n" CHUNKED "\r\n"), "[invalid]");
	check(RESPONSES, S("HTTP/1.0 200 OK\r\n" CHUNKED "\r\n"), "[invalid]");
}

static void check_joined(enum expecting what, const char *start,
			 struct slice rest, const char *story)
{
	AUTO(buf_fini) struct buf input = buf_new(KIB);

	buf_str(&input, start);
	buf_put(&input, rest);
	buf_str(&input, "\r\n\r\n");
	check(what, buf_slice(&input), story);
}

TEST(malformed_fields_wherever_they_stand)
{
	static const struct slice cases[] = {
		S_INIT("A: b\r\n c"),
		S_INIT("A:\r\n\tb"),
		S_INIT(" A: b"),
		S_INIT("A: b\nC: d"),
		S_INIT("A:\nC: d"),
		S_INIT("A: b\r\n\nC: d"),
		S_INIT("A: b\rC: d"),
		S_INIT("A: b\r\n\rC: d"),
		S_INIT("A: b\0"),
		S_INIT("A: \x7f"),
		S_INIT("A : b"),
		S_INIT("Content-Length : 0"),
		S_INIT(": b"),
		S_INIT("A"),
		S_INIT("Content-Length: 1\r\nContent-Length: 1"),
		S_INIT("Content-Length: -1"),
		S_INIT("Content-Length: 9223372036854775808"),
		S_INIT("Connection: host"),
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		check_joined(REQUESTS, POST, cases[i], "[invalid]");
		check_joined(RESPONSES, OK, cases[i], "[invalid]");
		check_joined(REQUESTS, POST CHUNKED "\r\n0\r\n", cases[i],
			     "POST /\n<[invalid]");
	}
}

TEST(ambiguous_framing)
{
	static const char *const cases[] = {
		CHUNKED "Content-Length: 5",
		"Content-Length: 5\r\nTransfer-Encoding: chunked",
		"Transfer-Encoding:\r\nContent-Length: 5",
		CHUNKED "Transfer-Encoding: chunked",
		"Transfer-Encoding: gzip, chunked",
		"Transfer-Encoding: chunked, gzip",
		"Transfer-Encoding: identity",
		"Transfer-Encoding: chunked\t",
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		check_joined(REQUESTS, POST, slice_str(cases[i]), "[invalid]");
		check_joined(RESPONSES, OK, slice_str(cases[i]), "[invalid]");
	}
	check(RESPONSES_TO_HEAD, S(OK "Content-Length: 5\r\n" CHUNKED "\r\n"),
	      "[invalid]");
}

TEST(malformed_chunks)
{
	static const struct example cases[] = {
		{S_INIT("1\na\r\n0"), "POST /\n<[invalid]"},
		{S_INIT("1\ra\r\n0"), "POST /\n<[invalid]"},
		{S_INIT("1;x\ny\r\na\r\n0"), "POST /\n<[invalid]"},
		{S_INIT("1;x=\"\n\"\r\na\r\n0"), "POST /\n<[invalid]"},
		{S_INIT("0x1\r\na\r\n0"), "POST /\n<[invalid]"},
		{S_INIT("-1\r\na\r\n0"), "POST /\n<[invalid]"},
		{S_INIT("10000000000000001\r\na\r\n0"), "POST /\n<[invalid]"},
		{S_INIT(""), "POST /\n<[invalid]"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		check_joined(REQUESTS, POST CHUNKED "\r\n", cases[i].input,
			     cases[i].story);
}

/* `start`, then `count` fields, then an empty line: `size` bytes in all. */
static bool passes_limit(const char *start, size_t count, size_t size,
			 size_t step)
{
	AUTO(buf_fini) struct buf input = buf_new(MIB);

	buf_str(&input, start);
	for (size_t i = 1; i < count; i++)
		buf_str(&input, "a: b\r\n");
	buf_str(&input, "a: ");
	while (buf_len(&input) < size - strlen("\r\n\r\n"))
		buf_u8(&input, 'b');
	buf_str(&input, "\r\n\r\n");

	AUTO(freep)
	char *story = story_of(REQUESTS, buf_slice(&input), step, step);

	assert_null(strstr(story, "[invalid]"));
	assert_null(strstr(story, "[midway]"));
	return strstr(story, "[limit]") != NULL;
}

TEST(heads_and_trailers_are_bounded)
{
	static const size_t steps[] = {1, 1000, SIZE_MAX};
	static const char body[] = POST CHUNKED "\r\n0\r\n";
	const size_t most = strlen(body) + HTTP_HEAD_MAX;

	for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
		assert_false(passes_limit(GET, HTTP_FIELDS_MAX, HTTP_HEAD_MAX,
					  steps[i]));
		assert_true(passes_limit(GET, HTTP_FIELDS_MAX + 1, 4 * KIB,
					 steps[i]));
		assert_true(passes_limit(GET, 1, HTTP_HEAD_MAX + 1, steps[i]));
		assert_false(
			passes_limit(body, HTTP_FIELDS_MAX, most, steps[i]));
		assert_true(passes_limit(body, HTTP_FIELDS_MAX + 1, 4 * KIB,
					 steps[i]));
		assert_true(passes_limit(body, 1, most + 1, steps[i]));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(requests),
		cmocka_unit_test(only_a_websocket_is_an_upgrade),
		cmocka_unit_test(responses),
		cmocka_unit_test(malformed_first_lines),
		cmocka_unit_test(malformed_fields_wherever_they_stand),
		cmocka_unit_test(ambiguous_framing),
		cmocka_unit_test(malformed_chunks),
		cmocka_unit_test(heads_and_trailers_are_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
