/* airlock sandbox create, list and rm */
#include "client/sandboxes.h"

#include "base/log.h"
#include "base/mem.h"
#include "base/units.h"
#include "client/commands.h"
#include "client/table.h"
#include "command/policy_options.h"

#define SANDBOXES "/v1/sandboxes"
#define ID_LEN (sizeof("sbx_00000000-0000-0000-0000-000000000000") - 1)
#define ID_END_MIN 4

static char *path_of(const char *id)
{
	AUTO(freep) char *escaped = api_escape(id);

	return xasprintf(SANDBOXES "/%s", escaped);
}

struct search {
	const char *name;
	/* By name, which wins, and by the end of the id. */
	char *paths[2];
	size_t counts[2];
};

static void search_fini(struct search *s)
{
	for (size_t i = 0; i < ARRAY_LEN(s->paths); i++)
		free(s->paths[i]);
}

static int consider(void *arg, json_t *sandbox, UNUSED struct err *e)
{
	struct search *s = arg;
	struct slice name = slice_str(s->name);
	const char *id = text_of(sandbox, "id");
	const bool matches[] = {
		name.len > 0 && strcmp(text_of(sandbox, "name"), s->name) == 0,
		name.len >= ID_END_MIN && slice_ends(slice_str(id), name),
	};

	for (size_t i = 0; i < ARRAY_LEN(matches); i++)
		if (matches[i] && s->counts[i]++ == 0)
			s->paths[i] = path_of(id);
	return 0;
}

int sandbox_find(struct api *a, const char *name, char **path, struct err *e)
{
	AUTO(search_fini) struct search s = {name};

	if (slice_starts(slice_str(name), S("sbx_")) &&
	    strlen(name) == ID_LEN) {
		*path = path_of(name);
		return 0;
	}
	if (api_each(a, SANDBOXES, consider, &s, e) < 0)
		return -1;
	size_t way = s.counts[0] > 0 ? 0 : 1;
	if (s.counts[way] == 0)
		return err_set(
			e, ERR_NOT_FOUND,
			"there is no sandbox \"%s\"; see `airlock sandbox list`",
			name);
	if (s.counts[way] > 1)
		return err_set(e, ERR_INVALID,
			       "\"%s\" could be %zu sandboxes; give an id",
			       name, s.counts[way]);
	*path = TAKE(s.paths[way]);
	return 0;
}

int sandbox_print(struct api *a, const char *id, struct err *e)
{
	AUTO(freep) char *path = path_of(id);
	json_auto_t *sandbox = NULL;

	if (!cli_flag(a->args, "json"))
		return print_text(id, e);
	if (api_call(a, &(struct api_request){"GET", path}, &sandbox, e) < 0)
		return -1;
	return print_json(sandbox, e);
}

int sandbox_ask(struct api *a, const char *name, const char *verb,
		const json_t *body, json_t **accepted, struct err *e)
{
	AUTO(freep) char *sandbox = NULL;

	if (sandbox_find(a, name, &sandbox, e) < 0)
		return -1;

	AUTO(freep) char *path = xasprintf("%s:%s", sandbox, verb);
	if (api_call(a, &(struct api_request){"POST", path, body}, accepted,
		     e) < 0)
		return err_wrap(e, "%s", name);
	return 0;
}

int sandbox_act(struct api *a, const char *name, const char *verb,
		const json_t *body, struct err *e)
{
	json_auto_t *accepted = NULL;
	json_auto_t *op = NULL;

	if (sandbox_ask(a, name, verb, body, &accepted, e) < 0)
		return -1;
	if (api_await(a, accepted, &op, e) < 0)
		return err_wrap(e, "%s", name);
	return cli_flag(a->args, "json") ? print_json(op, e) : 0;
}

int for_each_operand(const struct cli_args *args,
		     int (*act)(struct api *a, const char *name, struct err *e),
		     struct err *e)
{
	AUTO(api_close) struct api api = {0};
	int status = 0;

	if (api_open(&api, args, e) < 0)
		return -1;
	for (size_t i = 0; i < args->operands.count; i++) {
		if (act(&api, args->operands.items[i], e) < 0) {
			log_say("%s", e->text);
			status = EXIT_FAILURE;
		}
	}
	return status;
}

/* create */

static const struct resource {
	const char *option, *field;
	int (*parse)(struct slice text, uint64_t *out, struct err *e);
	uint64_t unit;
	const char *unit_name;
} resources[] = {
	{"cpus", "vcpu", units_milli, 1000, "cores"},
	{"memory", "memory_mib", units_size, MIB, "megabytes, such as 512M"},
	{"disk", "disk_mib", units_size, MIB, "megabytes, such as 512M"},
};

static int set_resources(json_t *body, const struct cli_args *args,
			 struct err *e)
{
	json_auto_t *amounts = json_object();

	for (size_t i = 0; i < ARRAY_LEN(resources); i++) {
		const struct resource *r = &resources[i];
		const char *text = cli_value(args, r->option);
		uint64_t n = 0;

		if (text == NULL)
			continue;
		if (r->parse(slice_str(text), &n, e) < 0)
			return err_wrap(e, "--%s", r->option);
		if (n % r->unit != 0)
			return err_set(e, ERR_INVALID, "--%s: give whole %s",
				       r->option, r->unit_name);
		json_object_set_new(amounts, r->field,
				    json_integer((json_int_t)(n / r->unit)));
	}
	if (json_object_size(amounts) > 0)
		json_object_set(body, "resources", amounts);
	return 0;
}

static int set_policy(json_t *body, const struct cli_args *args, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(POLICY_TEXT_MAX);
	const char *path = cli_value(args, "policy");

	if (!policy_is_given(args, path))
		return 0;
	if (policy_from_options(args, path, &text, e) < 0)
		return -1;
	struct slice json = buf_slice(&text);
	if (json_object_set_new(
		    body, "network_policy",
		    json_loadb((const char *)json.ptr, json.len, 0, NULL)) < 0)
		return err_set(e, ERR_INVALID, "the policy is not UTF-8");
	return 0;
}

static int set_idle_stages(json_t *body, const struct cli_args *args,
			   struct err *e)
{
	static const char *const actions[] = {"pause", "suspend", "delete"};
	json_auto_t *stages = json_array();

	for (size_t i = 0; i < ARRAY_LEN(actions); i++) {
		AUTO(freep) char *option = xasprintf("%s-after", actions[i]);
		json_auto_t *stage =
			json_pack("{ss ss}", "condition_set", "access_idle",
				  "action", actions[i]);

		if (duration_set(stage, "at", args, option, e) < 0)
			return -1;
		if (cli_value(args, option) != NULL)
			json_array_append(stages, stage);
	}
	if (json_array_size(stages) > 0)
		json_object_set_new(body, "auto_lifecycle",
				    json_pack("{s{s[ss]} s{s{ss ss}} sO}",
					      "wake", "on", "access", "command",
					      "condition_sets", "access_idle",
					      "kind", "inactivity",
					      "activity_source", "access",
					      "stages", stages));
	return 0;
}

static int describe_wish(json_t *body, const struct cli_args *args,
			 struct err *e)
{
	static const char *const texts[] = {"name", "template", "runtime"};

	for (size_t i = 0; i < ARRAY_LEN(texts); i++)
		if (text_set(body, texts[i], cli_value(args, texts[i]), e) < 0)
			return -1;
	if (pairs_set(body, "env", args, "env", e) < 0 ||
	    pairs_set(body, "metadata", args, "metadata", e) < 0 ||
	    set_resources(body, args, e) < 0 ||
	    set_idle_stages(body, args, e) < 0)
		return -1;
	return set_policy(body, args, e);
}

/* *op is the operation, which has succeeded. */
static int delete_sandbox(struct api *a, const char *path, json_t **op,
			  struct err *e)
{
	json_auto_t *accepted = NULL;

	if (api_call(a, &(struct api_request){"DELETE", path}, &accepted, e) <
	    0)
		return -1;
	return api_await(a, accepted, op, e);
}

static int create(const struct cli_args *args, struct err *e)
{
	AUTO(api_close) struct api api = {0};
	json_auto_t *body = json_object();
	json_auto_t *accepted = NULL;
	json_auto_t *op = NULL;
	struct err ignored;

	if (describe_wish(body, args, e) < 0 || api_open(&api, args, e) < 0 ||
	    api_call(&api, &(struct api_request){"POST", SANDBOXES, body},
		     &accepted, e) < 0)
		return -1;
	const char *id = text_of(accepted, "sandbox_id");
	AUTO(freep) char *path = path_of(id);

	if (api_await(&api, accepted, &op, e) < 0) {
		/* Nobody has been told its id, so nobody else would. */
		UNUSED int left = delete_sandbox(&api, path, &op, &ignored);
		return err_wrap(e, "starting the sandbox");
	}
	return sandbox_print(&api, id, e);
}

const struct cli_command sandbox_create_command = {
	.name = "sandbox create",
	.summary = "Start a sandbox, and print its id once it runs",
	.details =
		"What is not given here is the key's default, or else the server's.\n"
		"\n"
		"Example:\n"
		"  airlock sandbox create --name work --with github",
	.options =
		(const struct cli_option[]){
			POLICY_OPTION_WITH,
			POLICY_OPTION_ALLOW,
			POLICY_OPTION_FILE,
			{"name", "NAME", "What other commands may call it"},
			{"template", "NAME",
			 "One of the server's templates, or a snapshot's id or name"},
			{"runtime", "NAME", "firecracker, qemu or namespace"},
			{"env", "K=V", "Set a variable for every command",
			 .repeatable = true, .letter = 'e'},
			{"metadata", "K=V", "Keep a note with it",
			 .repeatable = true},
			{"cpus", "N", "Limit processor time to so many cores"},
			{"memory", "SIZE", "Limit memory, such as 512M"},
			{"disk", "SIZE", "Limit what is written"},
			{"pause-after", "TIME",
			 "Pause it once unused for so long; use wakes it"},
			{"suspend-after", "TIME",
			 "Suspend it then; use wakes it"},
			{"delete-after", "TIME", "Delete it then"},
			OPTION_JSON("the sandbox"),
			OPTIONS_SERVER,
			{0},
		},
	.run = create,
};

/* list */

static const struct column columns[] = {
	{"ID", "id", ID_LEN},
	{"STATE", "state", 10},
	{"RUNTIME", "runtime", 11},
	{"CREATED", "created_at", 24},
	{"TEMPLATE", "template", 14},
	{"NAME", "name", 0},
	{0},
};

static int list(const struct cli_args *args, struct err *e)
{
	AUTO(api_close) struct api api = {0};

	if (api_open(&api, args, e) < 0)
		return -1;
	return table_print(&api, SANDBOXES, columns, e);
}

const struct cli_command sandbox_list_command = {
	.name = "sandbox list",
	.summary = "List the sandboxes of the key's tenant, newest first",
	.options = (const struct cli_option[]){OPTION_JSON("an array"),
					       OPTIONS_SERVER,
					       {0}},
	.run = list,
};

/* rm */

static int remove_one(struct api *a, const char *name, struct err *e)
{
	AUTO(freep) char *path = NULL;
	json_auto_t *op = NULL;

	if (sandbox_find(a, name, &path, e) < 0)
		return -1;
	if (delete_sandbox(a, path, &op, e) < 0)
		return err_wrap(e, "%s", name);
	return cli_flag(a->args, "json") ? print_json(op, e) : 0;
}

static int rm(const struct cli_args *args, struct err *e)
{
	return for_each_operand(args, remove_one, e);
}

const struct cli_command sandbox_rm_command = {
	.name = "sandbox rm",
	.operands = "SANDBOX...",
	.summary = "Delete sandboxes, with their files and processes",
	.details = "SANDBOX is an id, the end of one, or a name.",
	.options = (const struct cli_option[]){OPTION_JSON("each operation"),
					       OPTIONS_SERVER,
					       {0}},
	.min_operands = 1,
	.max_operands = CLI_UNLIMITED,
	.run = rm,
};
