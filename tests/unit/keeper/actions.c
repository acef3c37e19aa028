/* The test plays the gateway, the server and the journal. */
#include "keeper/actions.h"

#include "base/home.h"
#include "unit/in_scratch.h"
#include "wire/gateway.h"

static struct {
	struct spec spec;
	struct context ctx;
	struct actions *actions;
	unsigned replies[600]; /* by status */
	unsigned records[AUDIT_ERROR + 1];
} world;

void journal_add(UNUSED struct journal *j, const struct audit_record *r)
{
	assert_int_equal(r->kind, AUDIT_ACTION);
	world.records[r->verdict]++;
}

static void on_reply(UNUSED void *owner, uint8_t type, struct slice body)
{
	struct reader r = rd_new(slice_skip(body, sizeof(uint32_t)));

	assert_int_equal(type, KEEPER_ACTION_FAILED);
	world.replies[rd_be16(&r)]++;
}

static void begin(void)
{
	memset(&world, 0, sizeof(world));
	strings_add(&world.spec.actions, &world.spec.arena, S("listed"));
	world.ctx = (struct context){loop_new(), &world.spec, "id",
				     .vault = {scratch, .tenant = "t"}};
	world.actions =
		actions_new(&world.ctx, (struct actions_reply){on_reply});
}

static void end(void)
{
	actions_free(world.actions);
	loop_free(world.ctx.loop);
	arena_fini(&world.spec.arena);
}

static int ask(const char *name, size_t request_len)
{
	AUTO(buf_fini) struct buf body = buf_new(MIB);
	struct err e;

	buf_be32(&body, 1);
	buf_str8(&body, slice_str(name));
	for (size_t i = 0; i < request_len; i++)
		buf_u8(&body, ' ');
	return actions_on_request(
		world.actions,
		&(struct frame){GATEWAY_ACTION, rd_new(buf_slice(&body)), -1},
		&e);
}

static void on_time(UNUSED struct timer *t)
{
}

/* The loop's clock stands still within a turn. */
TEST(a_burst_is_bounded_and_time_earns_more)
{
	struct timer pause;

	begin();
	assert_return_code(ask("unlisted", 2), 0);
	for (int i = 0; i < ACTIONS_BURST + 3; i++)
		assert_return_code(ask("listed", 2), 0);
	assert_int_equal(world.replies[403], 1);
	assert_int_equal(world.replies[503], ACTIONS_BURST); /* no server */
	assert_int_equal(world.replies[429], 3);
	assert_int_equal(world.records[AUDIT_DENY], 4);

	timer_init(&pause, world.ctx.loop, on_time);
	timer_start(&pause, 2 * 1000 / ACTIONS_PER_SECOND);
	loop_run(world.ctx.loop);
	assert_return_code(ask("listed", 2), 0);
	assert_int_equal(world.replies[503], ACTIONS_BURST + 1);
	end();
}

TEST(what_an_honest_gateway_would_not_send_is_an_error)
{
	struct err e;
	AUTO(closep) int home = open(scratch, O_RDONLY | O_CLOEXEC);
	AUTO(closep) int server = home_listen(home, ACTION_SOCKET, &e);

	assert_return_code(server, 0);
	begin();
	assert_int_equal(ask("", 2), -1);
	assert_int_equal(ask("a\nb", 2), -1);
	assert_int_equal(ask("listed", ACTION_REQUEST_MAX + 1), -1);
	for (int i = 0; i < ACTIONS_AT_ONCE; i++)
		assert_return_code(ask("listed", ACTION_REQUEST_MAX), 0);
	assert_int_equal(ask("listed", 2), -1);
	assert_int_equal(world.records[AUDIT_ERROR], 0);
	actions_abandon(world.actions);
	assert_int_equal(world.records[AUDIT_ERROR], ACTIONS_AT_ONCE);
	end();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(a_burst_is_bounded_and_time_earns_more),
		scratch_test(what_an_honest_gateway_would_not_send_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
