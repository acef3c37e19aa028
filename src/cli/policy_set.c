/* airlock policy set, airlock allow */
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

typedef struct resident_call *change(const struct resident *r,
				     struct slice body, resident_done *on_done,
				     void *owner);

static int ask_keeper(int home, const char *id, change *how, struct slice body,
		      struct err *e)
{
	struct request r = {.loop = loop_new(), .result = -1, .e = e};
	struct resident_call *call =
		how(&(struct resident){r.loop, home, id}, body, on_done, &r);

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

static int change_policy(const char *name, change *how, struct slice body,
			 struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(folder_close) struct folder folder = {.fd = -1};

	if (home_open(&home, e) < 0 ||
	    folder_find(home.fd, name, &folder, e) < 0)
		return -1;
	if (ask_keeper(home.fd, folder.id, how, body, e) == 0)
		return 0;
	if (e->code == ERR_UNAVAILABLE && !folder_is_held(&folder))
		return explain_ended(home.fd, folder.id, e);
	return err_wrap(e, "sandbox %s", folder.id);
}

static int policy_set(const struct cli_args *args, struct err *e)
{
	AUTO(buf_fini) struct buf body = buf_new(POLICY_TEXT_MAX);
	const char *path = args->operands.items[1];

	if (!policy_is_given(args, path))
		return cli_misuse(
			args,
			"no policy to set; after the sandbox, give a FILE, --with or --allow");
	if (policy_from_options(args, path, &body, e) < 0)
		return -1;
	return change_policy(args->operands.items[0], resident_set_policy,
			     buf_slice(&body), e);
}

static int allow(const struct cli_args *args, struct err *e)
{
	AUTO(buf_fini) struct buf hosts = buf_new(POLICY_TEXT_MAX);

	for (size_t i = 1; i < args->operands.count; i++)
		buf_str16(&hosts, slice_str(args->operands.items[i]));
	if (hosts.bad)
		return err_set(e, ERR_LIMIT, "the hosts are too long");
	return change_policy(args->operands.items[0], resident_allow,
			     buf_slice(&hosts), e);
}

const struct cli_command allow_command = {
	.name = "allow",
	.operands = "SANDBOX HOST[:PORT]...",
	.summary = "Let a running sandbox reach a further host",
	.details =
		"SANDBOX is a name, an id from `airlock ps`, the start of one, or \"latest\". Each\n"
		"HOST is as for `airlock run --allow`. The rest of the policy stays, and the\n"
		"change lasts until the sandbox ends.\n"
		"\n"
		"Example:\n"
		"  airlock allow myapp docs.python.org '*.crates.io'",
	.min_operands = 2,
	.max_operands = CLI_UNLIMITED,
	.run = allow,
};

const struct cli_command policy_set_command = {
	.name = "policy set",
	.operands = "SANDBOX [FILE]",
	.summary = "Replace the policy of a running sandbox",
	.details =
		"SANDBOX is a name, an id from `airlock ps`, the start of one, or \"latest\". FILE,\n"
		"--with and --allow together replace the whole policy, including what\n"
		"`airlock run` was given. On success, open connections are judged by the new\n"
		"policy, and those that it denies are closed.",
	.options = (const struct cli_option[]){POLICY_OPTION_WITH,
					       POLICY_OPTION_ALLOW,
					       {0}},
	.min_operands = 1,
	.max_operands = 2,
	.run = policy_set,
};
