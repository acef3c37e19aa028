/*
 * A resident keeper between a hostile guest and its callers. The input is
 * steps: a u8 for who speaks, and a str16. A caller that says nothing hangs up.
 */
#include <fcntl.h>

#include "base/home.h"
#include "fuzz/fuzz.h"
#include "fuzz/stream.h"
#include "keeper/control.h"
#include "support/scratch.h"

#define GUEST 0
#define SPEAKERS 4

struct keeper {
	struct loop *loop;
	struct control *control;
	struct link *link;
	struct jobs *jobs;
	struct deferred saved;
	int fds[SPEAKERS];
};

static char *scratch;
static int folder = -1;

static void remove_scratch(void)
{
	scratch_remove(&scratch);
}

static void end(struct keeper *k)
{
	deferred_cancel(&k->saved);
	control_close(k->control);
	jobs_free(TAKE(k->jobs));
	link_free(TAKE(k->link));
}

static void on_link_close(void *owner, UNUSED const struct err *e)
{
	end(owner);
}

static void on_stop(void *owner, UNUSED const char *cause)
{
	end(owner);
}

static int on_set_policy(UNUSED void *owner, UNUSED struct slice policy,
			 struct err *e)
{
	return err_set(e, ERR_INVALID, "no");
}

static void on_usage(void *owner, UNUSED const struct guest_usage *usage)
{
	control_measured(((struct keeper *)owner)->control,
			 &(struct resident_stats){0});
}

static void on_measure(void *owner)
{
	link_measure(((struct keeper *)owner)->link, on_usage, owner);
}

static void on_freeze(void *owner, bool frozen)
{
	const struct keeper *k = owner;

	jobs_hold(k->jobs, frozen);
	link_hold(k->link, frozen);
	control_frozen(k->control, NULL);
}

static void on_saved(struct deferred *d)
{
	control_saved(CONTAINER_OF(d, struct keeper, saved)->control,
		      &(struct resident_saved){0}, NULL);
}

static void on_save(void *owner, const struct control_save *how)
{
	struct keeper *k = owner;

	control_fix_sessions(k->control, how->then_end);
	loop_defer(k->loop, &k->saved, on_saved);
}

static void step(struct keeper *k, unsigned who, struct slice said)
{
	int *fd = &k->fds[who];
	struct err e;

	if (*fd < 0)
		*fd = home_connect(folder, "control", &e);
	if (said.len == 0 && who != GUEST)
		closep(fd);
	else
		send(*fd, said.ptr, said.len, MSG_DONTWAIT | MSG_NOSIGNAL);
	loop_poll(k->loop);
	loop_poll(k->loop); /* the first may only have accepted */
	if (*fd >= 0)
		stream_drain(*fd, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct link_ops link_ops = {on_link_close};
	static const struct control_ops ops = {
		on_set_policy, on_measure,    on_stop,	    on_freeze,
		on_save,       on_set_policy, on_set_policy};
	struct keeper k = {loop_new(), .fds = {-1, -1, -1, -1}};
	struct err e;
	int ends[2];

	if (scratch == NULL) {
		scratch = scratch_new();
		atexit(remove_scratch);
		folder = open(scratch, O_PATH);
	}
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	k.fds[GUEST] = ends[1];
	k.link = link_new(k.loop, ends[0], &link_ops, &k);
	k.jobs = jobs_new(k.loop, k.link, NULL, NULL);
	k.control = control_new(k.loop, home_listen(folder, "control", &e),
				&ops, &k);
	control_serve(k.control, k.jobs);
	for (struct reader r = rd_new(slice_of(data, size));
	     rd_more(&r) && k.link != NULL;) {
		unsigned who = rd_u8(&r) % SPEAKERS;

		step(&k, who, rd_str16(&r));
	}
	end(&k);
	control_free(k.control);
	loop_free(k.loop);
	for (size_t i = 0; i < SPEAKERS; i++)
		closep(&k.fds[i]);
	return 0;
}
