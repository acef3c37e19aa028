/* airlock audit */
#include <poll.h>
#include <time.h>
#include <unistd.h>

#include "audit/filter.h"
#include "audit/line.h"
#include "audit/tail.h"
#include "audit/tally.h"
#include "base/home.h"
#include "cli/commands.h"
#include "sandbox/folder.h"

#define OUTPUT_BATCH (64 * KIB)
#define FOLLOW_MS 100 /* the gateway's batches come no faster */

struct listing {
	bool json;
	struct audit_filter filter;
	struct audit_tally *tally; /* for --summary */
	struct buf text;
};

static void listing_fini(struct listing *l)
{
	audit_tally_freep(&l->tally);
	buf_fini(&l->text);
}

static int flush(struct listing *l, struct err *e)
{
	if (cli_print(&l->text, e) < 0)
		return -1;
	buf_clear(&l->text);
	return 0;
}

static int on_record(void *arg, const struct audit_record *r, struct err *e)
{
	struct listing *l = arg;

	if (!audit_filter_passes(&l->filter, r))
		return 0;
	if (l->tally != NULL)
		audit_tally_add(l->tally, r);
	else if (l->json)
		audit_line_json(&l->text, r, 0);
	else
		audit_line_text(&l->text, r);
	return buf_len(&l->text) < OUTPUT_BATCH ? 0 : flush(l, e);
}

/* Waits a moment. False if nobody reads us any more, as after `| head`. */
static bool rest(void)
{
	return poll(&(struct pollfd){STDOUT_FILENO}, 1, FOLLOW_MS) <= 0;
}

static int follow(const struct folder *sandbox, struct listing *l,
		  struct err *e)
{
	struct audit_tail tail = {0};
	bool runs = false;

	do {
		/* In this order, so that its last records are read. */
		runs = folder_is_held(sandbox);
		if (audit_tail_read(&tail, sandbox->fd, on_record, l, e) < 0 ||
		    flush(l, e) < 0)
			return -1;
	} while (runs && rest());
	return 0;
}

static int list(const struct folder *sandbox, bool follows, struct listing *l,
		struct err *e)
{
	if (follows ? follow(sandbox, l, e) < 0
		    : audit_log_read(sandbox->fd, on_record, l, e) < 0)
		return -1;
	if (l->tally != NULL)
		(l->json ? audit_tally_json : audit_tally_text)(l->tally,
								&l->text);
	return flush(l, e);
}

static int read_filter(const struct cli_args *args, struct audit_filter *out,
		       struct err *e)
{
	uint64_t now_ms = 1000 * (uint64_t)time(NULL);
	const char *term;

	for (size_t i = 0; (term = audit_filter_term(i)) != NULL; i++) {
		const char *value = cli_value(args, term);

		if (value != NULL &&
		    audit_filter_set(out, i, slice_str(value), now_ms, e) < 0)
			return err_wrap(e, "--%s", term);
	}
	return 0;
}

static int audit(const struct cli_args *args, struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(folder_close) struct folder sandbox = {.fd = -1};
	AUTO(listing_fini)
	struct listing l = {
		.json = cli_flag(args, "json"),
		.tally = cli_flag(args, "summary") ? audit_tally_new() : NULL,
		.text = buf_new(AUDIT_TALLY_TEXT_MAX),
	};
	const char *name =
		args->operands.count > 0 ? args->operands.items[0] : "latest";

	if (read_filter(args, &l.filter, e) < 0)
		return cli_misuse(args, e->text);
	if (home_open(&home, e) < 0 ||
	    folder_find(home.fd, name, &sandbox, e) < 0)
		return -1;
	if (list(&sandbox, cli_flag(args, "follow"), &l, e) < 0)
		return err_wrap(e, "sandbox %s", sandbox.id);
	return 0;
}

static const struct cli_option options[] = {
	{"json", NULL, "one JSON object a line"},
	{"follow", NULL, "go on until the sandbox ends", .letter = 'f'},
	{"summary", NULL, "a sum for each host, in place of the records"},
	{"verdict", "LIST", "only allow, deny or error"},
	{"kind", "LIST", "only these kinds, such as http or dns"},
	{"host", "LIST", "only these names, *.NAME or addresses"},
	{"method", "LIST", "only these methods"},
	{"path", "PREFIX", "only paths that start so"},
	{"status", "LIST", "only these statuses, such as 403 or 5xx"},
	{"secret", "LIST", "only what carried one of these secrets"},
	{"since", "WHEN", "only since 10m ago, or since 2026-03-01T12:00:00Z"},
	{NULL},
};

const struct cli_command audit_command = {
	.name = "audit",
	.operands = "[SANDBOX]",
	.summary = "Show what a sandbox was allowed and denied",
	.details =
		"SANDBOX is an id or its first digits; by default, the sandbox that\n"
		"started last. It may be running or have ended. A LIST has commas.\n"
		"\n"
		"Example:\n"
		"  airlock audit --follow --verdict deny,error --host '*.example.com'",
	.options = options,
	.max_operands = 1,
	.run = audit,
};
