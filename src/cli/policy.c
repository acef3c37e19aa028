/* airlock policy check */
#include "policy/policy.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "cli/cli.h"

static int policy_check(const struct cli_args *args, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(POLICY_TEXT_MAX);
	AUTO(policy_freep) struct policy *p = NULL;
	const char *path = args->operands.items[0];

	if (strcmp(path, "-") == 0) {
		path = "standard input";
		if (fd_read_all(STDIN_FILENO, &text, e) < 0)
			return err_wrap(e, "%s", path);
	} else if (file_read(AT_FDCWD, path, &text, e) < 0) {
		return -1;
	}
	if (policy_parse(buf_slice(&text), &p, e) < 0)
		return err_wrap(e, "%s", path);
	buf_clear(&text);
	policy_write_json(p, &text);
	return cli_print(&text, e);
}

const struct cli_command policy_check_command = {
	.name = "policy check",
	.operands = "FILE",
	.summary = "Validate a policy and print its normal form as JSON",
	.details = "FILE is JSON or YAML; - is standard input.",
	.min_operands = 1,
	.max_operands = 1,
	.run = policy_check,
};
