/*
 * A snapshot's record, and what an old guest says to the keeper that read it.
 * The input is a str32 of the one, then the other.
 */
#include <sys/socket.h>

#include "base/fd.h"
#include "fuzz/fuzz.h"
#include "fuzz/stream.h"
#include "keeper/broker.h"
#include "keeper/jobs.h"
#include "keeper/record.h"

static void on_close(void *owner, UNUSED const struct err *e)
{
	*(bool *)owner = true;
}

static void on_restored(UNUSED void *owner)
{
}

static void restore_names(struct loop *loop, const struct record *r)
{
	static const struct broker_ops ops = {0};
	AUTO(spec_fini) struct spec spec = {0};
	const struct context ctx = {.loop = loop, .spec = &spec};
	struct err e;

	spec_init(&spec);
	struct broker *b = broker_new(&ctx, &ops, NULL);
	UNUSED int result = broker_restore(b, r->names, r->full, &e);
	broker_free(b);
}

/* What has been read can be written, and read again. */
static void check_saving(struct loop *loop, struct jobs *jobs)
{
	AUTO(buf_fini) struct buf bytes = buf_new(RECORD_MAX);
	struct jobs *again = jobs_new(loop, NULL, NULL, NULL);
	struct err e;

	jobs_save(jobs, &bytes);
	REQUIRE(!bytes.bad);
	REQUIRE(jobs_restore(again, buf_slice(&bytes), FATE_LOST, &e) == 0);
	jobs_free(again);
}

static void restore_processes(struct loop *loop, const struct record *r,
			      struct slice said)
{
	static const struct link_ops ops = {on_close, NULL, on_restored};
	struct link *link = NULL;
	bool closed = false;
	struct err e;
	int ends[2];

	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	AUTO(closep) int guest = ends[1];
	bool good = link_restore(loop, ends[0], r->processes, &ops, &closed,
				 &link, &e) == 0;
	struct jobs *jobs = jobs_new(loop, link, NULL, NULL);

	jobs_hold(jobs, true);
	if (good && jobs_restore(jobs, r->sessions,
				 r->full ? FATE_WOKEN : FATE_LOST, &e) == 0) {
		check_saving(loop, jobs);
		link_kill_unclaimed(link);
		link_resume(link);
		jobs_hold(jobs, false);
		link_hold(link, false);
		while (!closed) {
			stream_feed(guest, &said);
			loop_poll(loop);
			stream_drain(guest, NULL);
		}
	}
	jobs_free(jobs);
	link_free(link);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader in = rd_new(slice_of(data, size));
	struct record r;
	struct err e;

	if (record_decode(rd_str32(&in), &r, &e) < 0)
		return 0;
	struct loop *loop = loop_new();
	restore_names(loop, &r);
	restore_processes(loop, &r, rd_rest(&in));
	loop_free(loop);
	return 0;
}
