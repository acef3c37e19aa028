/* airlock policy set */
#include "base/home.h"
#include "cli/commands.h"
#include "command/policy_options.h"
#include "sandbox/resident.h"

#define IDS_NAMED_MAX 10
#define WAIT_MS 60000 /* a keeper needs far less */

struct request {
	struct loop *loop;
	struct timer deadline;
	int result;
	struct err *e;
};

static void on_done(void *owner, const struct err *e)
{
	struct request *r = owner;

	r->result = e != NULL ? -1 : 0;
	if (e != NULL)
		*r->e = *e;
	loop_stop(r->loop);
}

static void on_deadline(struct timer *t)
{
	struct err e;

	err_fill(
		&e, ERR_TIMEOUT,
		"it does not answer, and may apply the policy later; is it suspended?");
	on_done(CONTAINER_OF(t, struct request, deadline), &e);
}

static int ask_keeper(int home, const char *id, struct slice policy,
		      struct err *e)
{
	struct request r = {.loop = loop_new(), .result = -1, .e = e};
	struct resident_call *call = resident_set_policy(
		&(struct resident){r.loop, home, id}, policy, on_done, &r);

	timer_init(&r.deadline, r.loop, on_deadline);
	timer_start(&r.deadline, WAIT_MS);
	loop_run(r.loop);
	timer_stop(&r.deadline);
	resident_call_free(call);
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
	AUTO(buf_fini) struct buf body = buf_new(POLICY_TEXT_MAX);
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(folder_close) struct folder folder = {.fd = -1};
	const char *path = args->operands.items[1];

	if (!policy_is_given(args, path))
		return cli_misuse(
			args,
			"no policy to set; after the sandbox, give a FILE, --with or --allow");
	if (policy_from_options(args, path, &body, e) < 0 ||
	    home_open(&home, e) < 0 ||
	    folder_find(home.fd, args->operands.items[0], &folder, e) < 0)
		return -1;
	if (ask_keeper(home.fd, folder.id, buf_slice(&body), e) == 0)
		return 0;
	if (e->code == ERR_UNAVAILABLE && !folder_is_held(&folder))
		return explain_ended(home.fd, folder.id, e);
	return err_wrap(e, "sandbox %s", folder.id);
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
