/* airlock policy set */
#include "base/fd.h"
#include "base/home.h"
#include "cli/commands.h"
#include "command/policy_options.h"
#include "sandbox/folder.h"
#include "wire/channel.h"
#include "wire/control.h"

#define IDS_NAMED_MAX 10

struct request {
	struct loop *loop;
	struct timer deadline;
	bool answered;
	int result;
	struct err *e;
};

static void conclude(struct request *r, int result)
{
	r->answered = true;
	r->result = result;
	loop_stop(r->loop);
}

static int on_done(void *owner, UNUSED struct frame *f, UNUSED struct err *e)
{
	conclude(owner, 0);
	return 0;
}

static int on_failed(void *owner, struct frame *f, UNUSED struct err *e)
{
	struct request *r = owner;

	conclude(r, err_set(r->e, ERR_FAILED, "%.*s", SLICE_FMT(f->body.rest)));
	return 0;
}

static void on_close(void *owner, UNUSED const struct err *e)
{
	struct request *r = owner;

	if (!r->answered)
		conclude(r,
			 err_set(r->e, ERR_UNAVAILABLE,
				 "it hung up before the policy was in force"));
}

static void on_deadline(struct timer *t)
{
	struct request *r = CONTAINER_OF(t, struct request, deadline);

	conclude(
		r,
		err_set(r->e, ERR_TIMEOUT,
			"it does not answer, and may apply the policy later; is it suspended?"));
}

/* Takes fd. */
static int ask_keeper(int fd, struct slice body, struct err *e)
{
	static const struct frame_rule answers[] = {
		{CONTROL_DONE, false, on_done},
		{CONTROL_FAILED, false, on_failed},
	};
	static const struct channel_ops ops = {
		.rules = answers,
		.nrules = ARRAY_LEN(answers),
		.max_body = CONTROL_ANSWER_MAX,
		.max_queue = 2 * CONTROL_REQUEST_MAX,
		.on_close = on_close,
	};
	struct request r = {.loop = loop_new(), .result = -1, .e = e};
	struct channel *ch = channel_new(r.loop, fd, &ops, &r);

	timer_init(&r.deadline, r.loop, on_deadline);
	timer_start(&r.deadline, CONTROL_WAIT_MS);
	channel_send(ch, CONTROL_SET_POLICY, body);
	loop_run(r.loop);
	timer_stop(&r.deadline);
	channel_free(ch);
	loop_free(r.loop);
	return r.result;
}

struct running {
	struct buf ids;
	size_t count;
};

static void add_running(void *arg, const struct folder *f)
{
	struct running *r = arg;

	if (r->count++ < IDS_NAMED_MAX)
		buf_printf(&r->ids, " %s", f->id);
}

static int explain_ended(int home, const char *id, struct err *e)
{
	char room[sizeof(e->text)];
	struct running r = {buf_over(room, sizeof(room))};

	folder_each_running(home, add_running, &r);
	if (r.count == 0)
		return err_set(e, ERR_UNAVAILABLE,
			       "sandbox %s is not running, nor is any other",
			       id);
	return err_set(
		e, ERR_UNAVAILABLE,
		"sandbox %s is not running; give one that is:%.*s%s (see `airlock ps`)",
		id, SLICE_FMT(buf_slice(&r.ids)),
		r.count > IDS_NAMED_MAX ? " ..." : "");
}

static int policy_set(const struct cli_args *args, struct err *e)
{
	AUTO(buf_fini) struct buf body = buf_new(CONTROL_REQUEST_MAX);
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(folder_close) struct folder folder = {.fd = -1};
	const char *path = args->operands.items[1];

	if (!policy_is_given(args, path))
		return cli_misuse(
			args,
			"no policy to set; after the sandbox, give a FILE, --with or --allow");
	buf_be32(&body, CONTROL_VERSION);
	if (policy_from_options(args, path, &body, e) < 0 ||
	    home_open(&home, e) < 0 ||
	    folder_find(home.fd, args->operands.items[0], &folder, e) < 0)
		return -1;
	int fd = home_connect(folder.fd, FOLDER_CONTROL, e);
	if (fd < 0 && e->code == ERR_UNAVAILABLE)
		return explain_ended(home.fd, folder.id, e);
	if (fd < 0 || ask_keeper(fd, buf_slice(&body), e) < 0)
		return err_wrap(e, "sandbox %s", folder.id);
	return 0;
}

const struct cli_command policy_set_command = {
	.name = "policy set",
	.operands = "SANDBOX [FILE]",
	.summary = "Replace the policy of a running sandbox",
	.details =
		"SANDBOX is an id from `airlock ps`, the start of one, or \"latest\". FILE, --with\n"
		"and --allow together replace the whole policy, including what `airlock run` was\n"
		"given. On success, open connections are judged by the new policy, and those\n"
		"that it denies are closed.",
	.options = (const struct cli_option[]){POLICY_OPTION_WITH,
					       POLICY_OPTION_ALLOW,
					       {0}},
	.min_operands = 1,
	.max_operands = 2,
	.run = policy_set,
};
