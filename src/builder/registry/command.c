/* airlock template pull */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "builder/commands.h"
#include "builder/registry/pull.h"
#include "command/prompt.h"
#include "command/settings_options.h"

#define USER_LEN_MAX 256

static const struct cli_option options[] = {
	{"name", "NAME[:TAG]", "What to call it (default: the reference)"},
	{"username", "USER",
	 "Log in, with a password from standard input or a prompt"},
	{"password-file", "FILE", "Read the password from this file instead"},
	PULL_OPTIONS,
	DRAFT_OPTIONS,
	OPTIONS_DIAL,
	{0},
};

static int read_password(const char *path, struct secret **out, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new_wiped(SECRET_LEN_MAX);
	int result;

	if (path != NULL)
		result = file_read(AT_FDCWD, path, &text, e);
	else if (isatty(STDIN_FILENO))
		result = prompt_hidden("Password: ", &text, e);
	else
		result = fd_read_all(STDIN_FILENO, &text, e);
	if (result < 0)
		return err_wrap(e, "read the password");

	struct slice password = buf_slice(&text);
	if (slice_ends(password, S("\n")))
		password.len -= slice_ends(password, S("\r\n")) ? 2 : 1;
	if (password.len == 0)
		return err_set(
			e, ERR_INVALID,
			"the password is empty; give it on standard input or with --password-file");
	*out = secret_new(password);
	return 0;
}

static int run(const struct cli_args *args, struct err *e)
{
	const char *reference = args->operands.items[0];
	const char *user = cli_value(args, "username");
	const char *password_file = cli_value(args, "password-file");
	const char *name = cli_value(args, "name");
	AUTO(freep) char *own_name = pull_name(reference);
	AUTO(secret_freep) struct secret *password = NULL;
	AUTO(spec_fini) struct spec spec = {0};
	AUTO(draft_freep) struct draft *draft = NULL;
	AUTO(template_freep) struct template *t = NULL;
	struct registry_options how;

	spec_init(&spec);
	if (password_file != NULL && user == NULL)
		return cli_misuse(args, "--password-file needs --username");
	if (user != NULL && (strchr(user, ':') || strlen(user) > USER_LEN_MAX))
		return cli_misuse(args, "--username takes only a user's name");
	if (pull_read_options(args, &spec, &how, e) < 0 ||
	    (user != NULL && read_password(password_file, &password, e) < 0) ||
	    draft_begin(args, &draft, e) < 0)
		return -1;
	how.web.trust_home = true;
	how.user = user;
	how.password = password;
	if (pull_image(draft, &how, reference, name != NULL ? name : own_name,
		       &t, e) < 0)
		return -1;
	puts(t->digest);
	return 0;
}

const struct cli_command template_pull_command = {
	.name = "template pull",
	.operands = "REFERENCE",
	.summary = "Make a template from an image in a registry",
	.details =
		"REFERENCE is [HOST[:PORT]/]NAME[:TAG][@DIGEST], as for Docker. Prints the\n"
		"template's digest.\n"
		"\n"
		"Examples:\n"
		"  airlock template pull python:3.12-slim --name python\n"
		"  airlock template pull --username ci registry.example.com/team/app <token",
	.options = options,
	.min_operands = 1,
	.max_operands = 1,
	.run = run,
};
