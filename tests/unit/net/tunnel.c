#include "net/tunnel.h"

#include <sys/socket.h>

#include "base/fd.h"
#include "unit/net/support.h"

#define OK "HTTP/1.1 200 Connection established\r\n\r\n"
#define GREETING "220 the server speaks first\r\n"

/* A tunnel, and the proxy's end of its connection. */
struct attempt {
	struct tunnel tunnel;
	struct loop *loop;
	int proxy, result;
	bool done;
};

static void on_done(struct tunnel *t, int fd)
{
	struct attempt *a = CONTAINER_OF(t, struct attempt, tunnel);

	assert_false(a->done);
	a->done = true;
	a->result = fd;
}

static void begin(struct attempt *a, const char *proxy, const char *to)
{
	AUTO(net_config_fini) struct net_config c = {0};
	struct endpoint target = endpoint_of(to);
	int ends[2];

	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	*a = (struct attempt){.loop = loop_new(), ends[1], -1};
	configure(&c, net_set_proxy, proxy);
	tunnel_start(&a->tunnel, a->loop, ends[0], &c.proxy, &target, on_done);
	loop_poll(a->loop);
}

static void attempt_fini(struct attempt *a)
{
	tunnel_cancel(&a->tunnel);
	closep(&a->proxy);
	closep(&a->result);
	loop_free(a->loop);
}

static void say(struct attempt *a, struct slice s)
{
	assert_int_equal(send(a->proxy, s.ptr, s.len, MSG_NOSIGNAL), s.len);
	loop_poll(a->loop);
}

static void assert_heard(int fd, const char *expected)
{
	char text[KIB] = "";

	assert_return_code(recv(fd, text, sizeof(text) - 1, 0), 0);
	assert_string_equal(text, expected);
}

TEST(the_request_has_a_login_only_if_there_is_one)
{
	AUTO(attempt_fini) struct attempt plain, signed_in;

	begin(&plain, "proxy:1", "[2001:db8::1]:25");
	assert_heard(plain.proxy, "CONNECT [2001:db8::1]:25 HTTP/1.1\r\n"
				  "Host: [2001:db8::1]:25\r\n\r\n");
	begin(&signed_in, "me:a%0d%0ab@proxy:1", "example.com");
	assert_heard(signed_in.proxy,
		     "CONNECT example.com:443 HTTP/1.1\r\n"
		     "Host: example.com:443\r\n"
		     "Proxy-Authorization: Basic bWU6YQ0KYg==\r\n\r\n");
}

TEST(what_follows_the_reply_is_left_unread_however_it_is_split)
{
	static const struct slice replies[] = {
		S_INIT(OK GREETING),
		S_INIT("HTTP/1.0 200\n\n" GREETING),
		S_INIT("HTTP/1.1 204 OK\r\nContent-Length: 5\r\n\r\n" GREETING),
		S_INIT("HTTP/1.1 100 Continue\r\nVia: x\r\n\r\n" OK GREETING),
	};

	for (size_t i = 0; i < ARRAY_LEN(replies); i++) {
		for (size_t at = 0; at < replies[i].len; at++) {
			AUTO(attempt_fini) struct attempt a;

			begin(&a, "proxy:1", "example.com");
			say(&a, slice_head(replies[i], at));
			say(&a, slice_skip(replies[i], at));
			assert_heard(a.result, GREETING);
		}
	}
}

TEST(any_other_reply_gives_no_socket)
{
	AUTO(freep)
	char *endless = xasprintf("HTTP/1.1 200 OK\r\nVia: %0*d\r\n\r\n",
				  (int)TUNNEL_HEAD_MAX, 0);
	const struct {
		const char *reply, *cause;
	} cases[] = {
		{"HTTP/1.1 407 Who\r\n\r\n", "with 407"},
		{"HTTP/1.1 302 Found\r\n\r\n", "with 302"},
		{"HTTP/1.1 200 OK\r\n", "closed"},
		{"HTTP/1.1 100 Continue\r\n\r\n", "closed"},
		{"HTTP/1.1 2000 OK\r\n\r\n", "not HTTP/1"},
		{"HTTP/1.1 099 OK\r\n\r\n", "not HTTP/1"},
		{"HTTP/2 200\r\n\r\n", "not HTTP/1"},
		{GREETING, "not HTTP/1"},
		{endless, "too long"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(attempt_fini) struct attempt a;

		begin(&a, "proxy:1", "example.com");
		say(&a, slice_str(cases[i].reply));
		shutdown(a.proxy, SHUT_WR);
		loop_run(a.loop);
		assert_true(a.done);
		assert_int_equal(a.result, -1);
		assert_contains(a.tunnel.error.text, cases[i].cause);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_request_has_a_login_only_if_there_is_one),
		cmocka_unit_test(
			what_follows_the_reply_is_left_unread_however_it_is_split),
		cmocka_unit_test(any_other_reply_gives_no_socket),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
