#include "keeper/members.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/units.h"
#include "keeper/conduit.h"
#include "keeper/denials.h"
#include "keeper/terms.h"
#include "wire/channel.h"
#include "wire/join.h"

#define ASK_MS 30000
#define GRACE_MS 2000  /* between SIGTERM at the time limit and the end */
#define RECORDS_MS 500 /* for the gateway's last batch of records */
#define ACCEPT_PAUSE_MS 100
#define STATUS_GONE (128 + SIGKILL)

enum phase {
	PHASE_NEW,
	PHASE_RUNNING,
	PHASE_OVERDUE, /* it has had SIGTERM */
	PHASE_ENDED,   /* it waits to be told its status */
};

struct member {
	LIST_ENTRY(member) entry;
	struct members *all;
	struct channel *channel; /* NULL once it has gone */
	enum phase phase;
	struct timer due; /* for whatever ends its phase */
	struct spec spec;
	int standard_error;
	struct conduit *conduit;
	uint64_t denials_before;
	bool ended_well; /* before the sandbox did */
};

struct members {
	struct members_site site;
	int listener; /* -1 once closed */
	struct watch incoming;
	struct timer accept_pause;
	struct sigwatch terminate;
	LIST_HEAD(, member) list;
	size_t count;
	const struct member *listening; /* whose standard error is ours */
};

static void listen_through(const struct member *m)
{
	if (m->standard_error >= 0 &&
	    dup2(m->standard_error, STDERR_FILENO) >= 0)
		m->all->listening = m;
}

static void member_free(struct member *m)
{
	struct members *all = m->all;
	const struct member *other;

	LIST_REMOVE(m, entry);
	all->count--;
	if (all->listening == m)
		all->listening = NULL;
	/* Or a pipe that it wrote to would stay open after it. */
	LIST_FOREACH(other, &all->list, entry)
		if (all->listening == NULL)
			listen_through(other);
	conduit_free(m->conduit);
	channel_free(m->channel);
	timer_stop(&m->due);
	closep(&m->standard_error);
	spec_fini(&m->spec);
	free(m);
}

/* Frees m. cause may be NULL. */
static void dismiss(struct member *m, int status, const char *cause,
		    uint64_t denials)
{
	uint8_t room[sizeof(struct err)];
	struct buf body = buf_over(room, sizeof(room));

	if (denials_fail(&m->spec, status, denials - m->denials_before)) {
		status = STATUS_DENIED;
		cause = DENIALS_CAUSE;
	}
	buf_u8(&body, (uint8_t)status);
	buf_put(&body, slice_head(slice_str(cause), sizeof(room) - 1));
	if (m->channel != NULL)
		channel_send(m->channel, JOIN_OVER, buf_slice(&body));
	member_free(m);
}

static uint64_t denials_so_far(const struct members *all)
{
	return journal_totals(all->site.ctx->journal).denials;
}

static void end_all(struct members *all, int status, const char *cause)
{
	members_close(all);
	all->site.on_over(all->site.owner, status, cause);
}

static bool is_last(const struct member *m)
{
	const struct member *other;

	LIST_FOREACH(other, &m->all->list, entry)
		if (other != m && other->phase != PHASE_ENDED)
			return false;
	return true;
}

/* May free m. The last stays, to be told how the sandbox itself has ended. */
static void end_command(struct member *m, int status, const char *cause)
{
	struct members *all = m->all;
	AUTO(freep) char *overdue = NULL;
	char limit[UNITS_TEXT_SIZE];

	if (m->phase == PHASE_OVERDUE) {
		units_format_duration(m->spec.settings.timeout_ms, limit);
		overdue = xasprintf("timed out after %s", limit);
		cause = overdue;
		status = STATUS_TIMEOUT;
	}
	if (is_last(m)) {
		listen_through(m);
		end_all(all, status, cause);
	} else if (status == 0 && m->spec.fail_on_deny) {
		m->phase = PHASE_ENDED;
		m->ended_well = true;
		timer_start(&m->due, RECORDS_MS);
	} else {
		dismiss(m, status, cause, denials_so_far(all));
	}
}

static void on_due(struct timer *t)
{
	struct member *m = CONTAINER_OF(t, struct member, due);

	if (m->phase == PHASE_RUNNING) {
		m->phase = PHASE_OVERDUE;
		conduit_signal(m->conduit, SIGTERM);
		timer_start(t, GRACE_MS);
	} else if (m->phase == PHASE_ENDED) {
		dismiss(m, 0, NULL, denials_so_far(m->all));
	} else {
		end_command(m, STATUS_FAILED, "a terminal named no command");
	}
}

static bool has_string(const struct strings *list, const char *text)
{
	for (size_t i = 0; i < list->n; i++)
		if (strcmp(list->items[i], text) == 0)
			return true;
	return false;
}

/* The sandbox's own variables are in place, and others may lie over them. */
static char *const *further_env(struct spec *asked, const struct spec *own)
{
	struct strings env = {0};

	for (size_t i = 0; i < asked->env.n; i++)
		if (!has_string(&own->env, asked->env.items[i]))
			strings_add(&env, &asked->arena,
				    slice_str(asked->env.items[i]));
	return (char *const *)env.items;
}

static int admit(struct member *m, struct slice spec, struct err *e)
{
	const struct members_site *site = &m->all->site;
	const struct spec *own = site->ctx->spec;
	struct spec *asked = &m->spec;
	int ends[2];

	if (spec_decode(asked, spec, e) < 0)
		return err_wrap(e, "sandbox %s cannot read this command line",
				own->kept);
	if (terms_check(site->ctx, site->runtime, asked, e) < 0)
		return -1;
	secret_free(TAKE(asked->lent));
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_sys(e, "join sandbox %s", own->kept);
	m->conduit = conduit_new(
		site->ctx->loop, ends[0], site->link, further_env(asked, own),
		asked->settings.user != NULL ? asked->settings.user
					     : own->settings.user,
		asked->workdir != NULL ? asked->workdir : site->cwd);
	channel_send_fd(m->channel, JOIN_ADMITTED, S(""), ends[1]);
	return 0;
}

static int out_of_turn(const struct frame *f, struct err *e)
{
	return err_set(e, ERR_INVALID, "frame %u is out of turn", f->type);
}

static int on_ask(void *owner, struct frame *f, struct err *e)
{
	struct member *m = owner;
	struct members *all = m->all;
	struct err why;

	if (m->phase != PHASE_NEW)
		return out_of_turn(f, e);
	timer_stop(&m->due);
	m->standard_error = TAKE_FD(f->fd);
	m->denials_before = denials_so_far(all);
	if (admit(m, rd_rest(&f->body), &why) < 0) {
		end_command(m, STATUS_FAILED, why.text);
		return 0;
	}
	m->phase = PHASE_RUNNING;
	if (m->spec.settings.timeout_ms > 0)
		timer_start(&m->due, m->spec.settings.timeout_ms);
	if (all->listening == NULL)
		listen_through(m);
	else
		journal_event(all->site.ctx->journal,
			      "a terminal joins, and runs %s",
			      m->spec.resident ? "" : m->spec.argv.items[0]);
	return 0;
}

static int on_done(void *owner, struct frame *f, struct err *e)
{
	struct member *m = owner;
	uint8_t status = rd_u8(&f->body);
	AUTO(freep) char *cause = slice_dup(rd_rest(&f->body));

	if (m->phase == PHASE_NEW || f->body.bad)
		return out_of_turn(f, e);
	if (m->phase != PHASE_ENDED)
		end_command(m, status, cause[0] != '\0' ? cause : NULL);
	return 0;
}

static void on_close(void *owner, UNUSED const struct err *e)
{
	struct member *m = owner;

	channel_free(TAKE(m->channel));
	if (m->phase != PHASE_ENDED)
		end_command(m, STATUS_GONE, NULL);
}

static const struct frame_rule rules[] = {
	{JOIN_ASK, true, on_ask},
	{JOIN_DONE, false, on_done},
};

static const struct channel_ops channel_ops = {
	.rules = rules,
	.nrules = ARRAY_LEN(rules),
	.max_body = SPEC_MAX,
	.max_queue = 4 * KIB,
	.wipe = true,
	.on_close = on_close,
};

/* Takes fd. */
static void member_new(struct members *all, int fd)
{
	struct loop *loop = all->site.ctx->loop;
	struct member *m = NEW(struct member);

	m->all = all;
	m->channel = channel_new(loop, fd, &channel_ops, m);
	m->standard_error = -1;
	spec_init(&m->spec);
	timer_init(&m->due, loop, on_due);
	timer_start(&m->due, ASK_MS);
	LIST_INSERT_HEAD(&all->list, m, entry);
	if (++all->count > MEMBERS_MAX)
		dismiss(m, STATUS_FAILED,
			"the sandbox has as many terminals as it can take", 0);
}

/* All that wait, or the first to end might take the sandbox from the rest. */
static void on_incoming(struct watch *w, UNUSED int events)
{
	struct members *all = CONTAINER_OF(w, struct members, incoming);

	for (int i = 0; i < MEMBERS_MAX; i++) {
		AUTO(closep)
		int fd = accept4(all->listener, NULL, NULL, SOCK_CLOEXEC);

		if (fd < 0 && errno != EAGAIN) {
			watch_stop(w);
			timer_start(&all->accept_pause, ACCEPT_PAUSE_MS);
		}
		if (fd < 0)
			return;
		if (vault_peer_is_us(fd))
			member_new(all, TAKE_FD(fd));
	}
}

static void on_accept_pause_over(struct timer *t)
{
	watch_set(&CONTAINER_OF(t, struct members, accept_pause)->incoming,
		  WATCH_READ);
}

static void on_terminate(struct sigwatch *s, int signo)
{
	end_all(CONTAINER_OF(s, struct members, terminate), 128 + signo,
		"its keeper was told to end by a signal");
}

struct members *members_new(const struct members_site *site, int listener)
{
	struct loop *loop = site->ctx->loop;
	struct members *all = NEW(struct members);

	all->site = *site;
	all->listener = listener;
	LIST_INIT(&all->list);
	watch_init(&all->incoming, loop, listener, on_incoming);
	watch_set(&all->incoming, WATCH_READ);
	timer_init(&all->accept_pause, loop, on_accept_pause_over);
	sigwatch_start(&all->terminate, loop, SIGTERM, on_terminate);
	return all;
}

void members_close(struct members *all)
{
	if (all->listener < 0)
		return;
	watch_stop(&all->incoming);
	timer_stop(&all->accept_pause);
	sigwatch_stop(&all->terminate);
	closep(&all->listener);
	for (struct member *m = LIST_FIRST(&all->list), *next; m != NULL;
	     m = next) {
		next = LIST_NEXT(m, entry);
		/* Those that have yet to ask will start the sandbox again. */
		if (m->standard_error < 0) {
			member_free(m);
			continue;
		}
		m->phase = PHASE_ENDED;
		timer_stop(&m->due);
		conduit_free(TAKE(m->conduit));
	}
}

void members_free(struct members *all, int status, const char *cause,
		  uint64_t denials)
{
	if (all == NULL)
		return;
	members_close(all);

	const struct member *told = all->listening;
	for (struct member *m = LIST_FIRST(&all->list), *next; m != NULL;
	     m = next) {
		next = LIST_NEXT(m, entry);
		if (m->ended_well)
			dismiss(m, 0, NULL, denials);
		else
			dismiss(m, status, m == told ? NULL : cause, denials);
	}
	free(all);
}
