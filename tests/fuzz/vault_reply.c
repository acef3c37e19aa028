/* A vault's bytes to its client, whose handler runs exactly once. */
#include "base/reader.h"
#include "fuzz/fuzz.h"
#include "fuzz/vault_peer.h"
#include "sandbox/vault.h"

static void on_answer(void *owner, struct vault_answer *a)
{
	unsigned *answers = owner;

	REQUIRE(++*answers == 1);
	REQUIRE(a->error == NULL || a->error->code <= ERR_UNAVAILABLE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static int listener = -1;
	struct reader input = rd_new(slice_of(data, size));
	uint8_t type = rd_u8(&input);
	unsigned answers = 0;
	struct err e;

	if (listener < 0) {
		AUTO(closep) int folder = make_home();

		listener = home_listen(folder, "socket", &e);
		REQUIRE(listener >= 0);
	}

	struct loop *loop = loop_new();
	struct vault_access access = {scratch, NULL, "t"};
	struct vault_call *call =
		vault_request(loop, &access, type, S(""),
			      (struct vault_handler){on_answer, &answers});

	/* The client tries again, and is told the same each time. */
	while (answers == 0) {
		AUTO(closep)
		int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

		if (fd >= 0) {
			say(fd, input.rest);
			hear_out(loop, fd, S(GRANTED));
		}
		loop_poll(loop);
	}
	vault_call_free(call);
	loop_free(loop);
	return 0;
}
