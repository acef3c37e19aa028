/* airlock-learn: `airlock policy learn`. */
#include <fcntl.h>
#include <inttypes.h>

#include "base/fd.h"
#include "base/home.h"
#include "base/log.h"
#include "learn/approve.h"
#include "learn/compose.h"
#include "learn/diff.h"
#include "learn/sources.h"
#include "policy/derive.h"

#define OUTPUT_MAX (4 * POLICY_TEXT_MAX)

static int load_policy(const char *path, struct policy **out, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(POLICY_TEXT_MAX);

	if (path == NULL)
		return 0;
	if (file_read(AT_FDCWD, path, &text, e) < 0)
		return -1;
	if (policy_parse(buf_slice(&text), out, e) < 0)
		return err_wrap(e, "%s", path);
	return 0;
}

static int read_sources(const struct cli_args *args, int home,
			const struct policy *given, struct sources *s,
			struct err *e)
{
	struct cli_list names = args->operands, files = cli_values(args, "log");

	s->usage.with_denied = cli_flag(args, "denied");
	if (names.count == 0 && files.count == 0)
		return sources_read_sandbox(s, home, "latest", given, e);
	for (size_t i = 0; i < names.count; i++)
		if (sources_read_sandbox(s, home, names.items[i], given, e) < 0)
			return -1;
	for (size_t i = 0; i < files.count; i++)
		if (sources_read_file(s, files.items[i], given, e) < 0)
			return -1;
	return 0;
}

static void note(uint64_t count, const char *what)
{
	if (count > 0)
		log_say("%s: %" PRIu64, what, count);
}

static void note_omissions(const struct usage *u)
{
	note(u->denied, "denials left out, which --denied takes in");
	note(u->failed, "attempts left out because they reached no server");
	note(u->unfit, "records left out because no allow entry fits them");
	note(u->gaps,
	     "warning: the policy may allow too little; gaps in the logs");
	note(u->unruled,
	     "warning: give the logs' policy with --policy; uses of a secret whose rule is not known");
	if (u->nuses == 0)
		log_say("nothing was used, so this policy allows nothing");
}

static int learn(const struct cli_args *args, struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(imports_fini) struct imports imports = {0};
	AUTO(sources_fini) struct sources s = {0};
	AUTO(policy_freep) struct policy *given = NULL;
	AUTO(policy_freep) struct policy *old = NULL;
	AUTO(policy_freep) struct policy *p = NULL;
	AUTO(buf_fini) struct buf text = buf_new(OUTPUT_MAX);

	if (load_policy(cli_value(args, "policy"), &given, e) < 0 ||
	    load_policy(cli_value(args, "diff"), &old, e) < 0 ||
	    home_open(&home, e) < 0 || imports_load(home.fd, &imports, e) < 0 ||
	    read_sources(args, home.fd, given != NULL ? given : old, &s, e) <
		    0 ||
	    compose_policy(&s.usage, &p, e) < 0)
		return -1;
	for (size_t i = 0; i < s.nbases; i++)
		if (policy_inherit(p, s.bases[i].policy, e) < 0)
			return err_wrap(e, "join the sandboxes' policies");
	if ((given != NULL && policy_inherit(p, given, e) < 0) ||
	    (old != NULL && policy_inherit(p, old, e) < 0) ||
	    approve_proposals(&s.usage, cli_values(args, "approve"), &imports,
			      p, e) < 0)
		return -1;
	note_omissions(&s.usage);
	if (old != NULL)
		diff_policies(old, p, &text);
	else
		policy_write_json(p, &text);
	return cli_print(&text, e);
}

static const struct cli_option options[] = {
	{"approve", "SECRET@HOST",
	 "Add the proposed rule that sends this secret there",
	 .repeatable = true},
	{"diff", "FILE", "Print how the result differs from this policy"},
	{"denied", NULL, "Also allow what was tried and denied"},
	{"log", "FILE",
	 "Read what `airlock audit --json` printed; - is standard input",
	 .repeatable = true},
	{"policy", "FILE",
	 "Take denies and credential rules from this policy too"},
	{0},
};

static const struct cli_command learn_command = {
	.name = "policy learn",
	.operands = "[SANDBOX...]",
	.summary = "Write a policy that allows what sandboxes used",
	.details =
		"By default it reads the sandbox that started last. Ids in paths are folded, and\n"
		"the denies and credential rules for the hosts that were used are kept. Where a\n"
		"stand-in went out without its secret, a rule is proposed on standard error.\n"
		"\n"
		"Examples:\n"
		"  airlock run --learn --workspace . -- ./agent\n"
		"  airlock policy learn --approve crm@api.example.com > policy.json\n"
		"  airlock policy learn --denied --diff policy.json",
	.options = options,
	.max_operands = CLI_UNLIMITED,
	.run = learn,
};

int main(int argc, char **argv)
{
	static const struct cli_command *const commands[] = {&learn_command};

	return cli_main(commands, ARRAY_LEN(commands), argc, argv);
}
