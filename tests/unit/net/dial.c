/*
 * The dialler with its resolver and its race. Every address and port that it is
 * given is bound by the test, so that a broken guard still reaches no stranger.
 */
#include "net/dial.h"

#include <poll.h>
#include <stdio.h>

#include "base/fd.h"
#include "support/loopback.h"
#include "unit/net/support.h"

#define NAME "api.example.com"
#define PLACES 3
#define DNS_ANSWER 0x8180
#define DNS_NO_SUCH_NAME 0x8183
#define DNS_A 1
#define DNS_AAAA 28

static const char *const places[PLACES] = {"127.0.0.1", "127.0.0.2",
					   "127.0.0.3"};

static struct world {
	struct loop *loop;
	struct net_config config;
	struct dialler *dialler;
	struct dial *dial;
	int dns, listeners[PLACES]; /* one at each place, on one port */
	uint16_t port;
	const char *answers[PLACES + 1];
	unsigned queries;
	const char *denied; /* by the owner */
	bool denied_once_reached, done;
	struct dial_result result;
} w;

static void set(net_setter *setter, const char *host, uint16_t port)
{
	AUTO(freep) char *text = xasprintf("%s:%u", host, port);

	configure(&w.config, setter, text);
}

static void close_listeners(void)
{
	for (size_t i = 0; i < PLACES; i++)
		closep(&w.listeners[i]);
}

static bool open_listeners(void)
{
	bool bound = true;

	w.port = 0;
	for (size_t i = 0; i < PLACES; i++) {
		w.listeners[i] = loopback_bind(places[i], SOCK_STREAM, &w.port);
		bound &= listen(w.listeners[i], 8) == 0;
	}
	return bound;
}

static int set_up(UNUSED void **state)
{
	uint16_t port = 0;

	w = (struct world){.loop = loop_new(), .result.fd = -1};
	w.dns = loopback_bind(places[0], SOCK_DGRAM, &port);
	set(net_set_resolver, places[0], port);
	w.dialler = dialler_new(w.loop, &w.config);
	while (!open_listeners())
		close_listeners();
	return 0;
}

static int tear_down(UNUSED void **state)
{
	dial_free(w.dial);
	dialler_free(w.dialler);
	net_config_fini(&w.config);
	loop_free(w.loop);
	close_listeners();
	closep(&w.dns);
	closep(&w.result.fd);
	return 0;
}

static void answer(const struct dns_query *q)
{
	AUTO(buf_fini) struct buf records = buf_new(KIB);
	uint16_t count = 0;

	w.queries++;
	for (const char **text = w.answers; *text != NULL; text++) {
		struct addr a = addr_of(*text);
		bool v6 = strchr(*text, ':') != NULL;

		if (q->type != (v6 ? DNS_AAAA : DNS_A))
			continue;
		buf_be16(&records, 0xc000 | DNS_HEADER_LEN);
		buf_be16(&records, q->type);
		buf_be16(&records, 1);
		buf_be32(&records, 0);
		buf_str16(&records,
			  slice_skip(slice_of(&a, sizeof(a)), v6 ? 0 : 12));
		count++;
	}
	dns_reply(w.dns, q, w.answers[0] ? DNS_ANSWER : DNS_NO_SUCH_NAME, count,
		  buf_slice(&records));
}

static void turn(void)
{
	for (struct dns_query q; dns_receive(w.dns, &q);)
		answer(&q);
	loop_poll(w.loop);
}

static bool was_reached(size_t place)
{
	return poll(&(struct pollfd){w.listeners[place], POLLIN}, 1, 0) > 0;
}

static const char *denies(UNUSED void *owner, const struct addr *a,
			  UNUSED uint16_t port)
{
	char text[INET6_ADDRSTRLEN];

	if (w.denied_once_reached && was_reached(0))
		return "mine";
	addr_format(a, text);
	return w.denied != NULL && strcmp(text, w.denied) == 0 ? "mine" : NULL;
}

static void on_done(UNUSED void *owner, struct dial_result *r)
{
	assert_false(w.done);
	w.done = true;
	w.result = *r;
	r->fd = -1;
	dial_free(TAKE(w.dial));
}

static void begin(const char *host)
{
	static const struct dial_ops ops = {denies, on_done};
	struct endpoint to = endpoint_of(host);

	to.port = w.port;
	w.done = false;
	closep(&w.result.fd);
	w.dial = dial_start(w.dialler, &to, &ops, NULL);
	assert_false(w.done);
}

static void dial(const char *host)
{
	begin(host);
	while (!w.done)
		turn();
}

static void assert_refused(const char *rule, const char *address)
{
	assert_int_equal(w.result.fd, -1);
	assert_int_equal(w.result.error.code, ERR_DENIED);
	assert_string_equal(w.result.rule, rule);
	assert_string_equal(w.result.address, address);
	for (size_t i = 0; i < PLACES; i++)
		assert_false(was_reached(i));
}

static void assert_connected(const char *address)
{
	if (w.result.fd < 0)
		fail_msg("%s", w.result.error.text);
	assert_string_equal(w.result.address, address);
}

TEST(the_remedy_for_a_guardrail_lifts_it)
{
	w.answers[0] = places[1];
	dial(NAME);
	assert_refused("guardrail", places[1]);
	configure(&w.config, net_add_grant,
		  w.result.remedy + strlen("--allow-private "));
	dial(NAME);
	assert_connected(places[1]);
	assert_true(w.result.checked);
	assert_memory_equal(&w.result.peer, addr_of(places[1]).bytes, 16);
}

TEST(a_bare_address_is_judged_without_a_lookup)
{
	dial("::ffff:127.0.0.2");
	assert_refused("guardrail", places[1]);
	assert_int_equal(w.queries, 0);
}

TEST(one_forbidden_answer_refuses_the_name)
{
	static const char *const sets[][PLACES] = {
		{"127.0.0.1", "127.0.0.2", "127.0.0.3"},
		{"127.0.0.3", "127.0.0.1"},
		{"127.0.0.1", "::ffff:127.0.0.3"},
	};

	set(net_add_grant, places[0], w.port);
	set(net_add_grant, places[1], w.port);
	for (size_t i = 0; i < ARRAY_LEN(sets); i++) {
		memcpy(w.answers, sets[i], sizeof(sets[i]));
		dial(NAME);
		assert_refused("guardrail", places[2]);
	}
}

TEST(no_grant_lifts_the_owners_rule)
{
	set(net_add_grant, NAME, w.port);
	w.answers[0] = places[0];
	w.answers[1] = w.denied = places[1];
	dial(NAME);
	assert_refused("mine", places[1]);
}

TEST(the_owner_is_asked_again_before_the_hand_over)
{
	set(net_add_grant, places[0], w.port);
	w.denied_once_reached = true;
	dial(places[0]);
	assert_true(was_reached(0));
	assert_int_equal(w.result.fd, -1);
	assert_int_equal(w.result.error.code, ERR_DENIED);
}

TEST(a_redirect_is_the_operators_word_only_for_its_host)
{
	w.answers[0] = places[0];
	set(net_add_redirect, "other.example.com::127.0.0.2", w.port);
	set(net_add_redirect, "::", w.port);
	dial(NAME);
	assert_refused("guardrail", places[0]);
	dial("other.example.com");
	assert_connected(places[1]);
	assert_false(w.result.checked);
}

/* Leaves the port bound. */
static void stop_listening(size_t place)
{
	closep(&w.listeners[place]);
	w.listeners[place] = loopback_bind(places[place], SOCK_STREAM, &w.port);
	assert_return_code(w.listeners[place], 0);
}

TEST(the_next_address_is_tried_after_a_refusal_or_silence)
{
	set(net_add_grant, "127.0.0.0/8", w.port);
	stop_listening(0);
	/* A listener whose queue is full answers nobody. */
	assert_return_code(listen(w.listeners[1], 0), 0);
	dial(places[1]);
	memcpy(w.answers, places, sizeof(places));
	dial(NAME);
	assert_connected(places[2]);
}

TEST(a_failure_says_what_failed)
{
	set(net_add_grant, NAME, w.port);
	dial(NAME);
	assert_int_equal(w.result.error.code, ERR_NOT_FOUND);
	assert_int_equal(w.queries, 2); /* and so no search domain was tried */
	stop_listening(0);
	w.answers[0] = places[0];
	dial(NAME);
	assert_int_equal(w.result.fd, -1);
	assert_contains(w.result.error.text, "connect to 127.0.0.1");
	assert_contains(w.result.error.text, "refused");
}

TEST(a_proxy_is_not_asked_for_a_forbidden_address)
{
	set(net_set_proxy, places[0], w.port);
	w.answers[0] = places[1];
	dial(NAME);
	assert_refused("guardrail", places[1]);
	dial(places[1]);
	assert_refused("guardrail", places[1]);
}

TEST(a_dial_may_be_cancelled_at_any_point)
{
	set(net_add_grant, NAME, w.port);
	w.answers[0] = places[0];
	for (unsigned turns = 0; !w.done; turns++) {
		begin(NAME);
		for (unsigned i = 0; i < turns && !w.done; i++)
			turn();
		bool was_done = w.done;
		dial_free(TAKE(w.dial));
		turn();
		turn();
		assert_int_equal(w.done, was_done);
	}
	assert_connected(places[0]);
}

#define dial_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		dial_test(the_remedy_for_a_guardrail_lifts_it),
		dial_test(a_bare_address_is_judged_without_a_lookup),
		dial_test(one_forbidden_answer_refuses_the_name),
		dial_test(no_grant_lifts_the_owners_rule),
		dial_test(the_owner_is_asked_again_before_the_hand_over),
		dial_test(a_redirect_is_the_operators_word_only_for_its_host),
		dial_test(the_next_address_is_tried_after_a_refusal_or_silence),
		dial_test(a_failure_says_what_failed),
		dial_test(a_proxy_is_not_asked_for_a_forbidden_address),
		dial_test(a_dial_may_be_cancelled_at_any_point),
	};

	/* The search domain that a careless resolver would append. */
	setenv("LOCALDOMAIN", "corp.example", 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
