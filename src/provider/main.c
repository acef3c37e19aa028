/*
 * airlock-provider: turns one source into a value, as wire/provider.h says. It
 * never has the master key, and is jailed before it reads what a server sent.
 */
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/units.h"
#include "crypto/crypto.h"
#include "provider/service.h"
#include "wire/channel.h"

/* For what no timer can interrupt, such as a file on a server that is down. */
#define ALARM_S (PROVIDER_MS / 1000 + 2)

struct provider {
	struct job job;
	struct channel *channel;
	struct buf request;
	struct timer deadline;
};

static int on_request(void *owner, struct frame *f, struct err *e)
{
	struct provider *p = owner;

	if (buf_len(&p->request) > 0)
		return err_set(e, ERR_INVALID, "a provider takes one request");
	buf_put(&p->request, rd_rest(&f->body));
	loop_stop(p->job.loop);
	return 0;
}

static void on_close(void *owner, UNUSED const struct err *why)
{
	struct provider *p = owner;
	struct err e;

	err_fill(&e, ERR_FAILED, "the vault has left");
	job_fail(&p->job, &e);
}

static void on_drain(void *owner)
{
	loop_stop(((struct provider *)owner)->job.loop);
}

static void on_deadline(struct timer *t)
{
	struct job *j = &CONTAINER_OF(t, struct provider, deadline)->job;
	char time[UNITS_TEXT_SIZE];
	struct err e;

	err_fill(&e, ERR_TIMEOUT, "no answer within %s",
		 units_format_duration(j->request.limit_ms, time));
	job_fail(j, &e);
}

static int fetch(struct job *j, struct err *e)
{
	if (j->source.kind == SOURCE_FILE)
		return file_fetch(j, e);
	if (j->source.kind == SOURCE_COMMAND)
		return command_fetch(j, e);
	return service_fetch(j, e);
}

static int work(struct provider *p, struct err *e)
{
	AUTO(buf_fini) struct buf name = buf_new(2 * SOURCE_MAX);
	struct reader in = rd_new(buf_slice(&p->request));
	struct job *j = &p->job;

	if (provider_request_read(&in, &j->request, e) < 0 ||
	    source_decode(j->request.source, &j->source, e) < 0)
		return -1;
	j->began_ms = loop_now_ms(j->loop);
	timer_start(&p->deadline, j->request.limit_ms);
	int result = fetch(j, e);
	timer_stop(&p->deadline);
	if (result == 0)
		return 0;
	source_describe(&j->source, &name);
	return err_wrap(e, "%.*s",
			SLICE_FMT(slice_head(buf_slice(&name), 256)));
}

static void answer(struct provider *p)
{
	AUTO(buf_fini) struct buf out = buf_new_wiped(PROVIDER_ANSWER_MAX);
	struct provider_answer a = {0};
	struct err e;

	if (work(p, &e) < 0) {
		a.error = e;
	} else {
		a.value = buf_slice(&p->job.value);
		a.expires_ms = p->job.expires_ms;
	}
	a.refresh_token = buf_slice(&p->job.refresh_token);
	provider_answer_write(&a, &out);
	channel_send(p->channel, PROVIDER_ANSWER, buf_slice(&out));
	if (channel_backlog(p->channel) > 0)
		loop_run(p->job.loop);
}

static int harden(struct err *e)
{
	int fd = 0;

	if (prctl(PR_SET_DUMPABLE, 0L) < 0 ||
	    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0)
		return err_sys(e, "protect the provider's memory");
	while (fd < JOB_FDS_RESERVED)
		if ((fd = open("/dev/null", O_RDWR | O_CLOEXEC)) < 0)
			return err_sys(e, "/dev/null");
	alarm(ALARM_S);
	return 0;
}

int main(int argc, UNUSED char **argv)
{
	static const struct frame_rule rules[] = {
		{PROVIDER_REQUEST, false, on_request},
	};
	static const struct channel_ops ops = {
		.rules = rules,
		.nrules = ARRAY_LEN(rules),
		.max_body = PROVIDER_REQUEST_MAX,
		.max_queue = PROVIDER_ANSWER_MAX + KIB,
		.wipe = true,
		.on_close = on_close,
		.on_drain = on_drain,
	};
	struct provider p = {.request = buf_new_wiped(PROVIDER_REQUEST_MAX)};
	struct stat st;
	struct err e;

	if (argc != 1 || fstat(PROVIDER_FD, &st) < 0 || !S_ISSOCK(st.st_mode)) {
		log_say("the vault starts a provider itself; see airlock secret");
		return 2;
	}
	if (harden(&e) < 0) {
		log_say("%s", e.text);
		return 1;
	}
	crypto_init();
	job_init(&p.job);
	p.job.loop = loop_new();
	p.channel = channel_new(p.job.loop, PROVIDER_FD, &ops, &p);
	timer_init(&p.deadline, p.job.loop, on_deadline);

	int result = job_wait(&p.job, &e);
	if (result == 0)
		answer(&p);
	channel_free(p.channel);
	job_fini(&p.job);
	buf_fini(&p.request);
	_exit(result < 0);
}
