#include "sandbox/vault.h"

#include <sys/socket.h>

#include "base/home.h"
#include "unit/in_scratch.h"

static void on_answer(void *owner, struct vault_answer *a)
{
	if (a->error != NULL)
		fail_msg("%s", a->error->text);
	*(bool *)owner = true;
}

TEST(time_before_the_loop_runs_is_not_held_against_the_vault)
{
	static const uint8_t answers[] = {0, 0, 0, 0, VAULT_WELCOME, 0,
					  0, 0, 0, 0, VAULT_DONE,    0};
	struct vault_access access = {.home = scratch, .tenant = "default"};
	struct loop *loop = loop_new();
	bool answered = false;
	struct err e;
	AUTO(closep) int folder = home_subfolder(AT_FDCWD, "vault", &e);
	AUTO(closep) int listener = home_listen(folder, "socket", &e);
	struct vault_call *call =
		vault_open(loop, &access, "id", S("{}"),
			   (struct vault_handler){on_answer, &answered});
	AUTO(closep) int vault = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

	sleep(VAULT_CALL_MS / 1000 + 1);
	loop_poll(loop);
	assert_int_equal(write(vault, answers, sizeof(answers)),
			 sizeof(answers));
	loop_poll(loop);
	assert_true(answered);
	vault_call_free(call);
	loop_free(loop);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(
			time_before_the_loop_runs_is_not_held_against_the_vault),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
