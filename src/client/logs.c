/* airlock sandbox logs */
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "audit/line.h"
#include "base/log.h"
#include "base/mem.h"
#include "client/attach.h"
#include "client/commands.h"
#include "client/sandboxes.h"

#define FOLLOW_PAUSE_US 500000

struct audit_listing {
	bool json;
	json_int_t seq; /* of the last record */
};

/* A record is its stored line. One of a later version is shown as it is. */
static int print_record(void *arg, json_t *item, struct err *e)
{
	struct audit_listing *listing = arg;
	AUTO(freep)
	char *line = json_dumps(item, JSON_COMPACT | JSON_ENCODE_ANY);
	AUTO(buf_fini) struct buf text = buf_new(AUDIT_LINE_MAX);
	AUTO(arena_fini) struct arena arena = {0};
	struct audit_record record;
	uint64_t seq = 0;

	listing->seq = json_integer_value(json_object_get(item, "seq"));
	if (listing->json ||
	    audit_line_parse(slice_str(line), &arena, &record, &seq, e) < 0)
		return print_json(item, e);
	audit_line_text(&text, &record);
	return cli_print(&text, e);
}

static int show_audit(struct api *a, const char *sandbox, struct err *e)
{
	struct audit_listing listing = {cli_flag(a->args, "json")};

	for (bool first = true;; first = false) {
		AUTO(freep)
		char *path = xasprintf("%s/audit?after=%" JSON_INTEGER_FORMAT,
				       sandbox, listing.seq);

		/* Following ends when the sandbox is deleted. */
		if (api_each(a, path, print_record, &listing, e) < 0)
			return !first && e->code == ERR_NOT_FOUND ? 0 : -1;
		if (!cli_flag(a->args, "follow"))
			return 0;
		usleep(FOLLOW_PAUSE_US);
	}
}

static int get(struct api *a, const char *sandbox, const char *kind,
	       const char *id, json_t **out, struct err *e)
{
	AUTO(freep) char *escaped = api_escape(id);
	AUTO(freep) char *path = xasprintf("%s/%s/%s", sandbox, kind, escaped);

	return api_call(a, &(struct api_request){"GET", path}, out, e);
}

/* A terminal's session has its process's UUID after another prefix. */
static int find_session(struct api *a, const char *sandbox, const char *process,
			json_t **out, struct err *e)
{
	AUTO(freep)
	char *terminal = xasprintf("term%s", strchrnul(process, '_'));

	/* This makes sure that attaching starts nothing. */
	if (get(a, sandbox, "processes", process, NULL, e) < 0)
		return -1;
	if (get(a, sandbox, "sessions", process, out, e) == 0)
		return 0;
	return e->code == ERR_NOT_FOUND
		       ? get(a, sandbox, "sessions", terminal, out, e)
		       : -1;
}

static int show_output(struct api *a, const char *sandbox, const char *process,
		       struct err *e)
{
	json_auto_t *found = NULL, *session = NULL;

	if (find_session(a, sandbox, process, &found, e) < 0)
		return -1;
	if (strcmp(text_of(found, "state"), "open") == 0)
		return err_set(
			e, ERR_DENIED,
			"another client is attached to %s, and would be cut off; try again when it has left",
			process);
	if (attach_renew(a, sandbox, text_of(found, "id"), &session, e) < 0 ||
	    text_set(session, "process_id", process, e) < 0)
		return -1;

	const struct attach_options options = {
		sandbox, session, .json = cli_flag(a->args, "json")};
	int status = attach(a, &options, e);

	if (status > 0 && status != 128 + SIGPIPE)
		log_say("the command ended with status %d", status);
	return status < 0 ? -1 : 0;
}

static int logs(const struct cli_args *args, struct err *e)
{
	AUTO(api_close) struct api api = {0};
	AUTO(freep) char *sandbox = NULL;
	const char *process = args->operands.items[1];

	if (api_open(&api, args, e) < 0 ||
	    sandbox_find(&api, args->operands.items[0], &sandbox, e) < 0)
		return -1;
	return process != NULL ? show_output(&api, sandbox, process, e)
			       : show_audit(&api, sandbox, e);
}

const struct cli_command sandbox_logs_command = {
	.name = "sandbox logs",
	.operands = "SANDBOX [PROCESS]",
	.summary = "Show a sandbox's audit log, or a command's output",
	.details =
		"PROCESS is an id from `airlock sandbox exec --detach`. What is kept of its\n"
		"output is shown, and then the rest as it comes, until the command ends.",
	.options =
		(const struct cli_option[]){
			{"follow", NULL, "Wait for further audit records",
			 .letter = 'f'},
			OPTION_JSON("each record or event"),
			OPTIONS_SERVER,
			{0},
		},
	.min_operands = 1,
	.max_operands = 2,
	.run = logs,
};
