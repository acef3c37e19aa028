/* airlock template build */
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "builder/commands.h"
#include "builder/dockerfile/build.h"
#include "builder/dockerfile/expand.h"
#include "builder/recipe.h"
#include "command/policy_options.h"
#include "command/settings_options.h"

static const struct cli_option options[] = {
	{"file", "FILE",
	 "The Dockerfile, or - for standard input (default: CONTEXT/Dockerfile)",
	 .letter = 'f'},
	{"build-arg", "K=V", "Give an ARG its value; not for secrets",
	 .repeatable = true},
	{"target", "STAGE", "End with this stage"},
	{"no-cache", NULL, "Carry out every step again"},
	POLICY_OPTION_WITH,
	POLICY_OPTION_ALLOW,
	{"policy", "FILE", "A network policy for RUN, in JSON or YAML"},
	{"timeout", "TIME", "End any one RUN after this long, such as 10m"},
	PULL_OPTIONS,
	DRAFT_OPTIONS,
	OPTIONS_LIMITS,
	OPTIONS_RUNTIME,
	OPTIONS_NETWORK,
	{0},
};

static int read_dockerfile(const struct source *context, const char *path,
			   struct dockerfile *out, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(DOCKERFILE_MAX);
	int result = strcmp(path, "-") == 0
			     ? fd_read_all(STDIN_FILENO, &text, e)
			     : source_read_file(context, path, &text, e);

	if (result < 0)
		return -1;
	if (dockerfile_parse(buf_slice(&text), out, e) < 0)
		return err_wrap(e, "%s", path);
	return 0;
}

static int read_args(const struct cli_args *args, struct arena *a,
		     struct strings *out, struct err *e)
{
	struct cli_list given = cli_values(args, "build-arg");

	for (size_t i = 0; i < given.count; i++) {
		const char *pair = given.items[i];
		size_t len = strcspn(pair, "=");

		if (len == 0 || pair[len] != '=')
			return err_set(e, ERR_INVALID,
				       "--build-arg: give NAME=VALUE");
		variables_set(out, a, slice_of(pair, len), pair + len + 1);
	}
	return 0;
}

static int build_dockerfile(const struct cli_args *args, struct draft *draft,
			    struct template **out, struct err *e)
{
	const char *folder =
		args->operands.count > 1 ? args->operands.items[1] : ".";
	AUTO(freep) char *usual = xasprintf("%s/Dockerfile", folder);
	const char *path =
		cli_flag(args, "file") ? cli_value(args, "file") : usual;
	AUTO(buf_fini) struct buf policy = buf_new(POLICY_TEXT_MAX);
	AUTO(dockerfile_fini) struct dockerfile file = {0};
	AUTO(source_close) struct source context = {.root.fd = -1};
	AUTO(spec_fini) struct spec spec = {0};
	struct registry_options registry;
	struct build_options how = {
		.sandbox = &spec,
		.registry = &registry,
		.context = &context,
		.target = cli_value(args, "target"),
		.no_cache = cli_flag(args, "no-cache"),
	};

	spec_init(&spec);
	if (pull_read_options(args, &spec, &registry, e) < 0 ||
	    read_args(args, &spec.arena, &how.args, e) < 0 ||
	    policy_from_options(args, cli_value(args, "policy"), &policy, e) <
		    0 ||
	    source_open_context(folder, path, &spec.settings, &context, e) <
		    0 ||
	    read_dockerfile(&context, path, &file, e) < 0)
		return -1;
	spec.policy = buf_slice(&policy);
	if (build_template(draft, &how, &file, args->operands.items[0], out,
			   e) < 0)
		return err_wrap(e, "%s", path);
	return 0;
}

static int run(const struct cli_args *args, struct err *e)
{
	const char *name = args->operands.items[0];
	bool by_recipe = recipe_exists(name) && args->operands.count == 1 &&
			 !cli_flag(args, "file");
	AUTO(draft_freep) struct draft *draft = NULL;
	AUTO(template_freep) struct template *t = NULL;

	if (draft_begin(args, &draft, e) < 0 ||
	    (by_recipe ? recipe_build(draft, name, &t, e)
		       : build_dockerfile(args, draft, &t, e)) < 0)
		return -1;
	puts(t->digest);
	return 0;
}

const struct cli_command template_build_command = {
	.name = "template build",
	.operands = "NAME[:TAG] [CONTEXT]",
	.summary =
		"Make a template from a Dockerfile, or from a built-in recipe",
	.details =
		"CONTEXT is the folder that COPY reads, by default the current one. Each RUN has\n"
		"a sandbox, which nothing leaves unless --with, --allow or --policy allows it.\n"
		"Prints the template's digest.\n"
		"\n"
		"Examples:\n"
		"  airlock template build base\n"
		"  airlock template build code-interpreter-v1\n"
		"  airlock template build app . --policy private-index.yaml",
	.options = options,
	.min_operands = 1,
	.max_operands = 2,
	.run = run,
};
