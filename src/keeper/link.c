/* The link as a whole. Its processes are link_process.c's. */
#include "keeper/link_state.h"

#include <stdio.h>
#include <sys/random.h>
#include <time.h>

#include "base/mem.h"
#include "base/units.h"

#define HELLO_TIMEOUT_MS 30000
#define PINGS_MAX 4 /* unanswered */
/* Of what the guest has yet to read. Past it, only commands are added. */
#define BACKLOG_CONGESTED MIB
/* Room for the two bundles that a sandbox can have. */
#define UNSAID_MAX (3 * GUEST_INPUT_MAX)

void link_send(struct link *l, enum link_frame type, struct slice body)
{
	if (l != NULL && l->quiet) {
		buf_u8(&l->unsaid, (uint8_t)type);
		buf_str32(&l->unsaid, body);
		REQUIRE(!l->unsaid.bad);
		return;
	}
	if (l == NULL || l->channel == NULL)
		return;
	channel_send(l->channel, (uint8_t)type, body);
	l->congested |= channel_backlog(l->channel) > BACKLOG_CONGESTED;
}

static void close_link(struct link *l, const struct err *e)
{
	channel_free(TAKE(l->channel));
	timer_stop(&l->hello_deadline);
	timer_stop(&l->ping);
	l->ops->on_close(l->owner, e);
}

int link_out_of_turn(const struct frame *f, struct err *e)
{
	return err_set(e, ERR_INVALID, "frame %u is malformed or out of turn",
		       f->type);
}

void link_read_text(struct frame *f, char *out, size_t size)
{
	struct slice text = slice_head(rd_rest(&f->body), size - 1);

	snprintf(out, size, "%.*s", SLICE_FMT(text));
}

static int greet(struct link *l, struct frame *f, struct err *e)
{
	uint32_t version = rd_be32(&f->body);

	if (!rd_done(&f->body))
		return link_out_of_turn(f, e);
	if (version != GUEST_VERSION)
		return err_set(e, ERR_INVALID,
			       "it speaks version %u, not %u; %s", version,
			       GUEST_VERSION,
			       f->type == GUEST_HELLO
				       ? "reinstall airlock"
				       : "only its files can be restored");
	l->greeted = true;
	timer_stop(&l->hello_deadline);
	return 0;
}

static int on_hello(void *owner, struct frame *f, struct err *e)
{
	struct link *l = owner;

	if (l->greeted || l->resumes_due > 0)
		return link_out_of_turn(f, e);
	return greet(l, f, e);
}

static int on_resumed(void *owner, struct frame *f, struct err *e)
{
	struct link *l = owner;
	bool is_first = !l->greeted;

	if (l->resumes_due == 0)
		return link_out_of_turn(f, e);
	l->resumes_due--;
	if (greet(l, f, e) < 0)
		return -1;
	if (is_first)
		l->ops->on_restored(l->owner);
	return 0;
}

static int on_quiet(void *owner, struct frame *f, struct err *e)
{
	struct link *l = owner;
	char cause[512];

	if (!l->greeted || l->quiets_due == 0)
		return link_out_of_turn(f, e);
	link_read_text(f, cause, sizeof(cause));
	if (--l->quiets_due == 0)
		l->on_stopped(l->stopped_arg, cause);
	return 0;
}

static int on_failed(UNUSED void *owner, struct frame *f, struct err *e)
{
	char text[512];

	link_read_text(f, text, sizeof(text));
	return err_set(e, ERR_FAILED, "%s", text);
}

static int on_trusted(void *owner, struct frame *f, struct err *e)
{
	struct link *l = owner;

	if (!l->greeted || l->bundles_pending == 0 || !rd_done(&f->body))
		return link_out_of_turn(f, e);
	if (--l->bundles_pending == 0 && l->ops->on_trusted != NULL)
		l->ops->on_trusted(l->owner);
	return 0;
}

static int on_want_trust(void *owner, struct frame *f, struct err *e)
{
	struct link *l = owner;

	if (!l->greeted || l->on_trust_wanted == NULL || !rd_done(&f->body))
		return link_out_of_turn(f, e);
	TAKE(l->on_trust_wanted)(l->trust_arg);
	return 0;
}

static int on_pong(void *owner, struct frame *f, struct err *e)
{
	struct link *l = owner;

	if (!l->greeted || (l->patience_ms == 0 && l->pongs_due == 0) ||
	    !rd_done(&f->body))
		return link_out_of_turn(f, e);
	l->silent_pings = 0;
	if (l->pongs_due > 0 && --l->pongs_due == 0)
		l->on_stopped(l->stopped_arg, "");
	return 0;
}

static int on_usage(void *owner, struct frame *f, struct err *e)
{
	struct link *l = owner;
	struct guest_usage usage;

	usage.memory_bytes = rd_be64(&f->body);
	usage.tasks = rd_be64(&f->body);
	usage.cpu_usec = rd_be64(&f->body);
	usage.connections = rd_be64(&f->body);
	if (!l->greeted || l->on_usage == NULL || !rd_done(&f->body))
		return link_out_of_turn(f, e);
	TAKE(l->on_usage)(l->usage_arg, &usage);
	return 0;
}

static void on_channel_close(void *owner, const struct err *e)
{
	struct err why;

	if (e == NULL) {
		err_fill(&why, ERR_UNAVAILABLE,
			 "the sandbox's first process has ended");
	} else {
		why = *e;
		err_prefix(&why, "the sandbox's first process");
	}
	close_link(owner, &why);
}

static void on_drain(void *owner)
{
	struct link *l = owner;

	if (TAKE_LEAVING(l->congested, false))
		link_catch_up(l);
}

static void on_hello_deadline(struct timer *t)
{
	struct err e;

	err_fill(&e, ERR_TIMEOUT, "the sandbox did not start in %d seconds",
		 HELLO_TIMEOUT_MS / 1000);
	close_link(CONTAINER_OF(t, struct link, hello_deadline), &e);
}

/* Counts pings, not time: we may ourselves have been stopped for a while. */
static void on_ping_due(struct timer *t)
{
	struct link *l = CONTAINER_OF(t, struct link, ping);
	bool can_answer = l->greeted && !l->holding;
	char patience[UNITS_TEXT_SIZE];
	struct err e;

	if (can_answer && l->silent_pings++ == PINGS_MAX) {
		err_fill(&e, ERR_TIMEOUT,
			 "the sandbox has hung: it has not answered for %s",
			 units_format_duration(l->patience_ms, patience));
		close_link(l, &e);
		return;
	}
	if (can_answer)
		link_send(l, LINK_PING, S(""));
	timer_start(t, l->patience_ms / PINGS_MAX);
}

static const struct frame_rule rules[] = {
	{GUEST_HELLO, .on_frame = on_hello},
	{GUEST_FAILED, .on_frame = on_failed},
	{GUEST_TRUSTED, .on_frame = on_trusted},
	{GUEST_OUTPUT, .on_frame = link_on_process_frame},
	{GUEST_TAKEN, .on_frame = link_on_process_frame},
	{GUEST_MODES, .on_frame = link_on_process_frame},
	{GUEST_EXITED, .on_frame = link_on_process_frame},
	{GUEST_DONE, .on_frame = link_on_process_frame},
	{GUEST_WANT_TRUST, .on_frame = on_want_trust},
	{GUEST_STARTED, .on_frame = link_on_process_frame},
	{GUEST_PONG, .on_frame = on_pong},
	{GUEST_USAGE, .on_frame = on_usage},
	{GUEST_QUIET, .on_frame = on_quiet},
	{GUEST_RESUMED, .on_frame = on_resumed},
};

static const struct channel_ops channel_ops = {
	.rules = rules,
	.nrules = ARRAY_LEN(rules),
	.max_body = GUEST_FRAME_MAX,
	.max_queue = 4 * GUEST_INPUT_MAX,
	.on_close = on_channel_close,
	.on_drain = on_drain,
};

struct link *link_open(struct loop *loop, int fd, const struct link_ops *ops,
		       void *owner)
{
	struct link *l = NEW(struct link);

	l->loop = loop;
	l->ops = ops;
	l->owner = owner;
	l->channel = channel_new(loop, fd, &channel_ops, l);
	l->unsaid = buf_new(UNSAID_MAX);
	TAILQ_INIT(&l->processes);
	timer_init(&l->hello_deadline, loop, on_hello_deadline);
	timer_init(&l->ping, loop, on_ping_due);
	timer_start(&l->hello_deadline, HELLO_TIMEOUT_MS);
	return l;
}

struct link *link_new(struct loop *loop, int fd, const struct link_ops *ops,
		      void *owner)
{
	struct link *l = link_open(loop, fd, ops, owner);
	uint8_t room[SMALL_FRAME_SIZE];
	struct buf hello = buf_over(room, sizeof(room));

	buf_be32(&hello, GUEST_VERSION);
	link_send(l, LINK_HELLO, buf_slice(&hello));
	return l;
}

void link_free(struct link *l)
{
	if (l == NULL)
		return;
	for (struct link_process *p = TAILQ_FIRST(&l->processes), *next;
	     p != NULL; p = next) {
		next = TAILQ_NEXT(p, entry);
		REQUIRE(p->ops == NULL);
		link_process_forget(p);
	}
	buf_fini(&l->unsaid);
	channel_free(l->channel);
	timer_stop(&l->hello_deadline);
	timer_stop(&l->ping);
	free(l);
}

int link_bind(struct link *l, const char *hostname, char *const *env,
	      struct err *e)
{
	AUTO(buf_fini) struct buf body = buf_new(GUEST_INPUT_MAX);

	buf_str8(&body, slice_str(hostname));
	guest_put_list(&body, env);
	if (body.bad)
		return err_set(e, ERR_LIMIT,
			       "the host name or environment is too long");
	link_send(l, LINK_BIND, buf_slice(&body));
	return 0;
}

int link_files(struct link *l, char *const *files, struct err *e)
{
	AUTO(buf_fini) struct buf body = buf_new(GUEST_INPUT_MAX);

	guest_put_list(&body, files);
	if (body.bad)
		return err_set(e, ERR_LIMIT, "the presets' files are too long");
	link_send(l, LINK_FILES, buf_slice(&body));
	return 0;
}

void link_trust(struct link *l, struct slice bundle)
{
	l->bundles_pending++;
	link_send(l, LINK_TRUST, bundle);
}

void link_trust_later(struct link *l, void (*on_wanted)(void *arg), void *arg)
{
	if (l->on_trust_wanted == NULL)
		link_send(l, LINK_TRUST_LATER, S(""));
	l->on_trust_wanted = on_wanted;
	l->trust_arg = arg;
}

void link_trust_failed(struct link *l)
{
	link_send(l, LINK_TRUST_FAILED, S(""));
}

void link_expect_life(struct link *l, uint64_t patience_ms)
{
	l->patience_ms = patience_ms;
	timer_start(&l->ping, patience_ms / PINGS_MAX);
}

void link_measure(struct link *l,
		  void (*on_answer)(void *arg, const struct guest_usage *u),
		  void *arg)
{
	if (l->on_usage == NULL)
		link_send(l, LINK_MEASURE, S(""));
	l->on_usage = on_answer;
	l->usage_arg = arg;
}

void link_pause(struct link *l, bool paused)
{
	link_send(l, LINK_PAUSE, slice_of(&(uint8_t){paused}, 1));
}

void link_pause_and_tell(struct link *l, link_stopped *on_stopped, void *arg)
{
	REQUIRE(l->patience_ms == 0);
	l->on_stopped = on_stopped;
	l->stopped_arg = arg;
	l->pongs_due++;
	link_pause(l, true);
	link_send(l, LINK_PING, S(""));
}

void link_hold(struct link *l, bool held)
{
	REQUIRE(held || !l->quiet);
	if (held)
		timer_stop(&l->hello_deadline);
	else if (!l->greeted && l->channel != NULL)
		timer_start(&l->hello_deadline, HELLO_TIMEOUT_MS);
	if (TAKE_LEAVING(l->holding, held) && !held)
		link_catch_up(l);
}

void link_quiesce(struct link *l, link_stopped *on_stopped, void *arg)
{
	REQUIRE(l->holding && !l->quiet);
	l->on_stopped = on_stopped;
	l->stopped_arg = arg;
	l->quiets_due++;
	link_send(l, LINK_QUIESCE, S(""));
	l->quiet = true;
}

void link_disconnect(struct link *l)
{
	channel_free(TAKE(l->channel));
	l->congested = false;
}

void link_reconnect(struct link *l, int fd)
{
	REQUIRE(l->channel == NULL);
	l->channel = channel_new(l->loop, fd, &channel_ops, l);
}

static void put_time(struct buf *out)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	buf_be64(out,
		 (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec);
}

void link_resume(struct link *l)
{
	uint8_t seed[GUEST_SEED_LEN], room[GUEST_SEED_LEN + SMALL_FRAME_SIZE];
	struct buf body = buf_over(room, sizeof(room));

	REQUIRE(l->quiet && getentropy(seed, sizeof(seed)) == 0);
	buf_put(&body, slice_of(seed, sizeof(seed)));
	put_time(&body);
	l->quiet = false;
	l->resumes_due++;
	link_send(l, LINK_RESUME, buf_slice(&body));
	for (struct reader r = rd_new(buf_slice(&l->unsaid)); rd_more(&r);) {
		enum link_frame type = rd_u8(&r);

		link_send(l, type, rd_str32(&r));
	}
	buf_fini(&l->unsaid);
}

void link_thaw(struct link *l)
{
	link_send(l, LINK_THAW, S(""));
}

void link_set_clock(struct link *l)
{
	uint8_t room[SMALL_FRAME_SIZE];
	struct buf body = buf_over(room, sizeof(room));

	put_time(&body);
	link_send(l, LINK_CLOCK, buf_slice(&body));
}

void link_renew(struct link *l)
{
	link_send(l, LINK_RENEW, S(""));
}
