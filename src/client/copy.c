/* airlock sandbox cp */
#include "client/copy.h"

#include <sys/stat.h>

#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "client/commands.h"
#include "client/sandboxes.h"

int copy_ask(struct copy *c, const char *verb, const char *path, json_t **out,
	     struct err *e)
{
	json_auto_t *body = json_object();
	AUTO(freep) char *target = xasprintf("%s/files:%s", c->sandbox, verb);

	if (text_set(body, "path", path, e) < 0 ||
	    text_set(body, "user", c->user, e) < 0)
		return -1;
	return api_call(c->api, &(struct api_request){"POST", target, body},
			out, e);
}

/* Returns where a link leads, or NULL if the entry is none. */
static char *link_destination(const json_t *entry)
{
	const char *target = text_of(entry, "symlink_target");
	const char *path = text_of(entry, "path"), *slash = strrchr(path, '/');

	if (target[0] == '\0' || slash == NULL)
		return NULL;
	return xasprintf("%.*s%s",
			 target[0] == '/' ? 0 : (int)(slash - path) + 1, path,
			 target);
}

int copy_stat(struct copy *c, const char *path, json_t **entry, struct err *e)
{
	AUTO(freep) char *next = xstrdup(path);

	for (int i = 0; i < MAXSYMLINKS; i++) {
		json_auto_t *answer = NULL;

		if (copy_ask(c, "stat", next, &answer, e) < 0)
			return -1;
		json_t *found = json_object_get(answer, "entry");
		free(next);
		next = link_destination(found);
		if (next == NULL) {
			*entry = json_incref(found);
			return 0;
		}
	}
	return err_set(e, ERR_LIMIT, "%s leads through too many links", path);
}

char *copy_target(const struct copy *c, const char *path)
{
	AUTO(freep) char *file = api_escape(path);
	AUTO(freep) char *user = api_escape(c->user != NULL ? c->user : "");

	return xasprintf("%s/files?path=%s%s%s", c->sandbox, file,
			 c->user != NULL ? "&user=" : "", user);
}

int copy_skip(struct copy *c, const char *path, const char *why)
{
	AUTO(buf_fini) struct buf shown = buf_new(4 * strlen(path) + 1);

	text_printable(&shown, slice_str(path));
	log_say("skipped %.*s: %s", SLICE_FMT(buf_slice(&shown)), why);
	c->skipped++;
	return 0;
}

char *copy_destination(const char *source, const char *to, bool to_is_folder)
{
	struct slice name = S(".");

	for (struct slice rest = slice_str(source); rest.len > 0;) {
		struct slice part = slice_cut(&rest, '/');

		if (part.len > 0)
			name = part;
	}
	if (!to_is_folder || slice_eq(name, S(".")) || slice_eq(name, S("..")))
		return xstrdup(to);
	return xasprintf("%s/%.*s", to, SLICE_FMT(name));
}

/* The path of SANDBOX:PATH, or NULL if a slash comes before any colon. */
static const char *remote_path(const char *operand)
{
	size_t len = strcspn(operand, ":/");

	if (len == 0 || operand[len] != ':')
		return NULL;
	return operand[len + 1] != '\0' ? operand + len + 1 : ".";
}

static int print_counts(const struct copy *c, struct err *e)
{
	json_auto_t *counts = json_pack(
		"{sI sI sI sI}", "files", (json_int_t)c->files, "folders",
		(json_int_t)c->folders, "links", (json_int_t)c->links,
		"skipped", (json_int_t)c->skipped);

	return print_json(counts, e);
}

static int cp(const struct cli_args *args, struct err *e)
{
	const char *from = args->operands.items[0],
		   *to = args->operands.items[1];
	bool inward = remote_path(to) != NULL, json = cli_flag(args, "json");
	struct slice remote = slice_str(inward ? to : from);
	AUTO(freep) char *name = slice_dup(slice_cut(&remote, ':'));
	AUTO(api_close) struct api api = {0};
	AUTO(freep) char *sandbox = NULL;

	if (inward == (remote_path(from) != NULL))
		return cli_misuse(
			args,
			"give one path as SANDBOX:PATH and one of this machine; put ./ before a name that has a colon");
	if (json && strcmp(to, "-") == 0)
		return cli_misuse(args,
				  "--json needs standard output for itself");
	if (api_open(&api, args, e) < 0 ||
	    sandbox_find(&api, name, &sandbox, e) < 0)
		return -1;

	struct copy c = {&api, sandbox, cli_value(args, "user"), umask(0)};
	umask(c.umask);
	if ((inward ? copy_in(&c, from, remote_path(to), e)
		    : copy_out(&c, remote_path(from), to, e)) < 0 ||
	    (json && print_counts(&c, e) < 0))
		return -1;
	return c.skipped > 0 ? EXIT_FAILURE : 0;
}

const struct cli_command sandbox_cp_command = {
	.name = "sandbox cp",
	.operands = "SOURCE DESTINATION",
	.summary = "Copy a file or a folder into a sandbox, or out of one",
	.details =
		"One of the two is SANDBOX:PATH, where a relative path starts at the home. The\n"
		"other may be - for standard input or output. As with cp -R, a SOURCE goes into\n"
		"a folder that exists, and FOLDER/. means its content.\n"
		"\n"
		"Examples:\n"
		"  airlock sandbox cp ./project work:\n"
		"  airlock sandbox cp work:project/out .\n"
		"\n"
		"Devices, pipes and sockets are skipped, as are links from the sandbox that lead\n"
		"out of what is copied. The exit status is then 1.",
	.options =
		(const struct cli_option[]){
			{"user", "USER", "Read or write there as this user"},
			OPTION_JSON("how much was copied"),
			OPTIONS_SERVER,
			{0},
		},
	.min_operands = 2,
	.max_operands = 2,
	.run = cp,
};
