/* What may arrive on a keeper's control socket. */
#include <fcntl.h>

#include "base/home.h"
#include "base/reader.h"
#include "fuzz/fuzz.h"
#include "fuzz/stream.h"
#include "keeper/control.h"
#include "support/scratch.h"
#include "wire/control.h"

struct keeper {
	struct loop *loop;
	struct control *control;
	struct deferred answer;
	unsigned requests;
	bool accepted;
};

static char *scratch;
static int folder = -1;

static void remove_scratch(void)
{
	scratch_remove(&scratch);
}

static void on_answer(struct deferred *d)
{
	control_answer(CONTAINER_OF(d, struct keeper, answer)->control, NULL);
}

static int on_request(void *owner, struct slice policy, struct err *e)
{
	struct keeper *k = owner;

	REQUIRE(++k->requests == 1);
	if (!slice_starts(policy, S("{")))
		return err_set(e, ERR_INVALID, "%.*s", SLICE_FMT(policy));
	k->accepted = true;
	loop_defer(k->loop, &k->answer, on_answer);
	return 0;
}

/* At most one answer, which reports success only if there was some. */
static void check_answer(const struct keeper *k, struct slice heard)
{
	struct reader r = rd_new(heard);
	uint32_t len = rd_be32(&r);
	uint8_t type = rd_u8(&r);

	rd_take(&r, 1 + len);
	REQUIRE(heard.len == 0 ? k->requests == 0 : rd_done(&r));
	REQUIRE((type == CONTROL_DONE) == k->accepted);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_fini) struct buf heard = buf_new(CONTROL_ANSWER_MAX);
	struct keeper k = {loop_new()};
	struct slice rest = slice_of(data, size);
	struct err e;

	if (scratch == NULL) {
		scratch = scratch_new();
		atexit(remove_scratch);
		folder = open(scratch, O_PATH);
	}
	static const struct control_ops ops = {on_request,
					       .on_allow = on_request};
	k.control = control_new(k.loop, home_listen(folder, "control", &e),
				&ops, &k);
	control_serve(k.control, NULL);
	AUTO(closep) int peer = home_connect(folder, "control", &e);
	REQUIRE(peer >= 0);
	do {
		stream_feed(peer, &rest);
		loop_poll(k.loop);
	} while (stream_drain(peer, &heard));
	check_answer(&k, buf_slice(&heard));
	control_free(k.control);
	loop_free(k.loop);
	return 0;
}
