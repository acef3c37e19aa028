#include "command/policy_options.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "command/databases.h"
#include "policy/advise.h"
#include "policy/risks.h"

#define ADVICE_MAX (16 * KIB)
#define QUICK_ADVICE_COST 100000 /* under a millisecond */

bool policy_is_given(const struct cli_args *args, const char *path)
{
	return path != NULL || cli_flag(args, "with") ||
	       cli_flag(args, "allow");
}

static void warn(const struct policy *p,
		 void (*list)(const struct policy *p, struct buf *out),
		 const char *label)
{
	AUTO(buf_fini) struct buf advice = buf_new(ADVICE_MAX);

	list(p, &advice);
	for (struct slice rest = buf_slice(&advice); slice_has(rest, '\n');) {
		struct slice line = slice_cut(&rest, '\n');

		log_say("warning: %s%.*s", label, SLICE_FMT(line));
	}
	if (advice.bad)
		log_say("further warnings are left out");
}

void policy_warn(const struct policy *p)
{
	warn(p, policy_advise, "");
}

void policy_warn_of_risks(const struct policy *p)
{
	warn(p, policy_list_risks, "risky: ");
}

static int read_policy(const char *path, struct policy **out, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(POLICY_TEXT_MAX);

	if (path == NULL) {
		*out = policy_new();
		return 0;
	}
	if (strcmp(path, "-") == 0) {
		path = "standard input";
		if (fd_read_all(STDIN_FILENO, &text, e) < 0)
			return err_wrap(e, "%s", path);
	} else if (file_read(AT_FDCWD, path, &text, e) < 0) {
		return -1;
	}
	if (policy_parse(buf_slice(&text), out, e) < 0)
		return err_wrap(e, "%s", path);
	return 0;
}

int policy_load_with(const struct cli_args *args, const char *path,
		     struct cli_list presets, struct policy **out,
		     struct err *e)
{
	struct cli_list hosts = cli_values(args, "allow");
	AUTO(policy_freep) struct policy *p = NULL;

	if (read_policy(path, &p, e) < 0)
		return -1;
	for (size_t i = 0; i < presets.count; i++)
		if (policy_add_preset(p, presets.items[i], e) < 0 &&
		    databases_extend_policy(p, presets.items[i], e) < 0)
			return err_wrap(e, "--with");
	for (size_t i = 0; i < hosts.count; i++)
		if (policy_add_allow(p, slice_str(hosts.items[i]), e) < 0)
			return err_wrap(e, "--allow");
	*out = TAKE(p);
	return 0;
}

int policy_load_options(const struct cli_args *args, const char *path,
			struct policy **out, struct err *e)
{
	return policy_load_with(args, path, cli_values(args, "with"), out, e);
}

int policy_from_options(const struct cli_args *args, const char *path,
			struct buf *out, struct err *e)
{
	AUTO(policy_freep) struct policy *p = NULL;

	if (policy_load_options(args, path, &p, e) < 0)
		return -1;
	return policy_hand_over(p, out, e);
}

int policy_hand_over(const struct policy *p, struct buf *out, struct err *e)
{
	if (policy_advice_cost(p) <= QUICK_ADVICE_COST)
		policy_warn(p);
	policy_write_json(p, out);
	if (out->bad)
		return err_set(e, ERR_LIMIT, "the policy is over %zu bytes",
			       out->cap);
	return 0;
}
