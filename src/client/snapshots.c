/* airlock sandbox checkpoint, schedule, snapshots and rm-snapshot */
#include "base/mem.h"
#include "client/commands.h"
#include "client/sandboxes.h"
#include "client/table.h"

#define SNAPSHOTS "/v1/snapshots"

static int checkpoint(const struct cli_args *args, struct err *e)
{
	AUTO(api_close) struct api api = {0};
	json_auto_t *body = json_object();
	json_auto_t *accepted = NULL;
	json_auto_t *op = NULL;
	json_auto_t *snapshot = NULL;

	if (cli_flag(args, "files-only"))
		json_object_set_new(body, "memory", json_false());
	if (text_set(body, "label", cli_value(args, "label"), e) < 0 ||
	    text_set(body, "name", cli_value(args, "name"), e) < 0 ||
	    api_open(&api, args, e) < 0 ||
	    sandbox_ask(&api, args->operands.items[0], "checkpoint", body,
			&accepted, e) < 0 ||
	    api_await(&api, accepted, &op, e) < 0)
		return -1;
	if (!cli_flag(args, "json"))
		return print_text(text_of(accepted, "snapshot_id"), e);

	AUTO(freep) char *id = api_escape(text_of(accepted, "snapshot_id"));
	AUTO(freep) char *path = xasprintf(SNAPSHOTS "/%s", id);
	if (api_call(&api, &(struct api_request){"GET", path}, &snapshot, e) <
	    0)
		return -1;
	return print_json(snapshot, e);
}

const struct cli_command sandbox_checkpoint_command = {
	.name = "sandbox checkpoint",
	.operands = "SANDBOX",
	.summary = "Save a snapshot of a sandbox, and print its id",
	.details = "The sandbox runs on.\n"
		   "\n"
		   "Example:\n"
		   "  airlock sandbox checkpoint work --name ready\n"
		   "  airlock sandbox create --template ready",
	.options =
		(const struct cli_option[]){
			{"label", "TEXT", "Keep a note with it"},
			{"name", "NAME",
			 "Make it a template, which outlives the sandbox"},
			OPTION_FILES_ONLY,
			OPTION_JSON("the snapshot"),
			OPTIONS_SERVER,
			{0},
		},
	.min_operands = 1,
	.max_operands = 1,
	.run = checkpoint,
};

static int schedule(const struct cli_args *args, struct err *e)
{
	AUTO(api_close) struct api api = {0};
	json_auto_t *body = json_object();
	bool off = cli_flag(args, "off");

	if (duration_set(body, "interval", args, "every", e) < 0 ||
	    duration_set(body, "retention", args, "keep", e) < 0)
		return -1;
	if (off && json_object_size(body) > 0)
		return cli_misuse(args,
				  "--off goes with neither --every nor --keep");
	if (api_open(&api, args, e) < 0)
		return -1;
	return sandbox_act(&api, args->operands.items[0],
			   off ? "disable_snapshots" : "enable_snapshots", body,
			   e);
}

const struct cli_command sandbox_schedule_command = {
	.name = "sandbox schedule",
	.operands = "SANDBOX",
	.summary = "Have the server checkpoint a sandbox again and again",
	.details = "Older checkpoints are thinned out as they age.",
	.options =
		(const struct cli_option[]){
			{"every", "TIME", "How often, from 1m (default: 10m)"},
			{"keep", "TIME", "For how long (default: 7d)"},
			{"off", NULL, "Make no more"},
			OPTION_JSON("the operation"),
			OPTIONS_SERVER,
			{0},
		},
	.min_operands = 1,
	.max_operands = 1,
	.run = schedule,
};

static const struct column columns[] = {
	{"ID", "id", 41},
	{"STATE", "state", 8},
	{"TYPE", "snapshot_type", 4},
	{"TIER", "retention_tier", 8},
	{"CREATED", "created_at", 24},
	{"BYTES", "size_bytes", 11},
	{"NAME", "name", 12},
	{"LABEL", "label", 0},
	{0},
};

static int list(const struct cli_args *args, struct err *e)
{
	AUTO(api_close) struct api api = {0};
	AUTO(freep) char *sandbox = NULL;

	if (api_open(&api, args, e) < 0)
		return -1;
	if (args->operands.count == 0)
		return table_print(&api, SNAPSHOTS, columns, e);
	if (sandbox_find(&api, args->operands.items[0], &sandbox, e) < 0)
		return -1;

	AUTO(freep) char *path = xasprintf("%s/snapshots", sandbox);
	return table_print(&api, path, columns, e);
}

const struct cli_command sandbox_snapshots_command = {
	.name = "sandbox snapshots",
	.operands = "[SANDBOX]",
	.summary = "List a sandbox's snapshots, or all, newest first",
	.options = (const struct cli_option[]){OPTION_JSON("an array"),
					       OPTIONS_SERVER,
					       {0}},
	.max_operands = 1,
	.run = list,
};

static int remove_one(struct api *a, const char *name, struct err *e)
{
	AUTO(freep) char *escaped = api_escape(name);
	AUTO(freep) char *path = xasprintf(SNAPSHOTS "/%s", escaped);

	if (api_call(a, &(struct api_request){"DELETE", path}, NULL, e) < 0)
		return err_wrap(e, "%s", name);
	return 0;
}

static int rm(const struct cli_args *args, struct err *e)
{
	return for_each_operand(args, remove_one, e);
}

const struct cli_command sandbox_rm_snapshot_command = {
	.name = "sandbox rm-snapshot",
	.operands = "SNAPSHOT...",
	.summary = "Delete snapshots",
	.details = "SNAPSHOT is an id or a name.",
	.options = (const struct cli_option[]){OPTIONS_SERVER, {0}},
	.min_operands = 1,
	.max_operands = CLI_UNLIMITED,
	.run = rm,
};
