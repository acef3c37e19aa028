/* A server that lacks the password, and so must never see a login through. */
#include "fuzz/fuzz.h"
#include "gateway/postgres/auth.h"
#include "gateway/postgres/message.h"

#define PASSWORD "canary-0f3a9c17b2d84e65"

/* pg_auth_step() picks a random nonce, which no input could extend. */
static void try_scram(struct slice in)
{
	static const struct scram_start start = {.nonce = S_INIT("abc"),
						 .binding = SCRAM_CANNOT_BIND};
	static struct scram_memo memo;
	AUTO(buf_fini) struct buf out = buf_new(PG_AUTH_ANSWER_MAX);
	AUTO(scram_fini) struct scram s;
	struct err e;

	scram_begin(&s, &start, &out);
	if (scram_prove(&s, slice_cut(&in, '\n'), S(PASSWORD), &memo, &out,
			&e) == 0)
		REQUIRE(!out.bad && scram_verify(&s, in, &e) < 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_fini) struct buf out = buf_new(4 * PG_AUTH_ANSWER_MAX);
	AUTO(pg_auth_fini) struct pg_auth auth = {0};
	struct slice in = slice_of(data, size);
	struct pg_message m;
	struct refusal why;

	while (pg_take_message(&in, size, &m) > 0 &&
	       pg_auth_step(&auth, m.body, NULL, S(PASSWORD), &out, &why) == 0)
		REQUIRE(auth.awaits < PG_AUTH_VERDICT);
	REQUIRE(!slice_holds(buf_slice(&out), S(PASSWORD)));
	try_scram(slice_of(data, size));
	return 0;
}
