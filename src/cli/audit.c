/* airlock audit */
#include "audit/line.h"
#include "audit/log.h"
#include "base/home.h"
#include "cli/commands.h"
#include "sandbox/folder.h"

#define OUTPUT_BATCH (64 * KIB)

struct listing {
	bool json;
	struct buf text;
};

static int on_record(void *arg, const struct audit_record *r, struct err *e)
{
	struct listing *listing = arg;

	if (listing->json)
		audit_line_json(&listing->text, r, 0);
	else
		audit_line_text(&listing->text, r);
	if (buf_len(&listing->text) < OUTPUT_BATCH)
		return 0;
	if (cli_print(&listing->text, e) < 0)
		return -1;
	buf_clear(&listing->text);
	return 0;
}

static int list(const struct folder *sandbox, bool json, struct err *e)
{
	struct listing listing = {json, buf_new(OUTPUT_BATCH + AUDIT_LINE_MAX)};
	int status = audit_log_read(sandbox->fd, on_record, &listing, e);

	if (status == 0)
		status = cli_print(&listing.text, e);
	buf_fini(&listing.text);
	return status;
}

static int audit(const struct cli_args *args, struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(folder_close) struct folder sandbox = {.fd = -1};
	const char *name =
		args->operands.count > 0 ? args->operands.items[0] : "latest";

	if (home_open(&home, e) < 0 ||
	    folder_find(home.fd, name, &sandbox, e) < 0)
		return -1;
	if (list(&sandbox, cli_flag(args, "json"), e) < 0)
		return err_wrap(e, "sandbox %s", sandbox.id);
	return 0;
}

static const struct cli_option options[] = {
	{"json", NULL, "one JSON object a line"},
	{NULL},
};

const struct cli_command audit_command = {
	.name = "audit",
	.operands = "[SANDBOX]",
	.summary = "Show what a sandbox was allowed and denied",
	.details =
		"SANDBOX is an id or its first digits; by default, the sandbox that\n"
		"started last. It may be running or have ended.",
	.options = options,
	.max_operands = 1,
	.run = audit,
};
