/* Finds the command that was asked for, and runs it. */
#include <unistd.h>

#include "base/log.h"
#include "base/mem.h"
#include "base/nearest.h"
#include "base/spawn.h"
#include "command/cli.h"
#include "command/describe.h"

#define HELP_MAX (64 * KIB)
#define COMMAND_COLUMN 18

static const struct cli_command *const *commands;
static size_t ncommands;

static bool is_word(const char *word, const char *expected)
{
	return word != NULL && strcmp(word, expected) == 0;
}

static bool asks_for_help(const char *word)
{
	return is_word(word, "--help") || is_word(word, "-h") ||
	       is_word(word, "help");
}

/* Whether c is "GROUP something". Every command is in the group NULL. */
static bool in_group(const struct cli_command *c, const char *group)
{
	struct slice rest = slice_str(c->name), first = slice_cut(&rest, ' ');

	return group == NULL ||
	       (rest.len > 0 && slice_eq(first, slice_str(group)));
}

static bool is_group(const char *word)
{
	for (size_t i = 0; word != NULL && i < ncommands; i++)
		if (in_group(commands[i], word))
			return true;
	return false;
}

/* The words after c's name, or NULL if they do not start with it. */
static const char *const *after_name(const struct cli_command *c,
				     const char *const *words)
{
	for (struct slice name = slice_str(c->name); name.len > 0; words++)
		if (!slice_eq(slice_cut(&name, ' '), slice_str(*words)))
			return NULL;
	return words;
}

static int print(const struct buf *text)
{
	struct err e;

	if (cli_print(text, &e) == 0)
		return EXIT_SUCCESS;
	log_say("%s", e.text);
	return EXIT_FAILURE;
}

static int show_version(void)
{
	AUTO(buf_fini) struct buf text = buf_new(HELP_MAX);

	buf_str(&text, "airlock " AIRLOCK_VERSION "\n");
	return print(&text);
}

static int describe(void)
{
	AUTO(buf_fini) struct buf text = buf_new(DESCRIBE_MAX);

	cli_describe(commands, ncommands, &text);
	return print(&text);
}

static int show_commands(const char *group)
{
	AUTO(buf_fini) struct buf text = buf_new(HELP_MAX);

	if (group == NULL)
		buf_str(&text, "Usage: airlock COMMAND [options]\n\n"
			       "Runs commands in a sandbox that can use your "
			       "credentials but never holds them.\n");
	else
		buf_printf(&text, "Usage: airlock %s COMMAND [options]\n",
			   group);
	buf_str(&text, "\nCommands:\n");
	for (size_t i = 0; i < ncommands; i++)
		if (in_group(commands[i], group))
			cli_help_row(&text, slice_str(commands[i]->name),
				     commands[i]->summary, COMMAND_COLUMN);
	if (group == NULL)
		buf_str(&text,
			"\nTo start:\n"
			"  printf %s \"$TOKEN\" | airlock secret set github\n"
			"  airlock run --with github -- curl https://api.github.com/user\n");
	buf_str(&text, "\n`airlock COMMAND --help` describes a command.\n"
		       "`airlock --version` names this build.\n");
	return print(&text);
}

static int show_help(const struct cli_command *c)
{
	AUTO(buf_fini) struct buf text = buf_new(HELP_MAX);

	cli_help(c, &text);
	return print(&text);
}

/* The command that word comes nearest to, as the first or the second word. */
static const char *suggest(const char *group, const char *word)
{
	struct nearest near = nearest_to(slice_str(word));

	for (size_t i = 0; i < ncommands; i++) {
		const char *name = commands[i]->name;
		struct slice second = slice_str(name);
		struct slice first = slice_cut(&second, ' ');

		if (group == NULL)
			nearest_offer_as(&near, first, name);
		if (second.len > 0 && in_group(commands[i], group))
			nearest_offer_as(&near, second, name);
	}
	return near.best;
}

static int unknown_command(const char *group, const char *word)
{
	AUTO(freep)
	char *program = group != NULL ? xasprintf("airlock %s", group)
				      : xstrdup("airlock");
	const char *near = word != NULL ? suggest(group, word) : NULL;

	if (word == NULL)
		log_say("expected a command; `%s --help` lists them", program);
	else if (word[0] == '-')
		log_say("options go after the command; `%s --help` lists the commands",
			program);
	else if (near != NULL)
		log_say("unknown command \"%s\"; did you mean `airlock %s`?",
			word, near);
	else
		log_say("unknown command \"%.*s\"; `%s --help` lists them",
			(int)strcspn(word, "="), word, program);
	return EXIT_USAGE;
}

static int run_command(const struct cli_command *c, const char *const *words)
{
	AUTO(cli_args_fini) struct cli_args args = {0};
	struct err e;

	if (cli_parse(c, words, &args, &e) < 0)
		return cli_misuse(&args, e.text);
	if (args.help)
		return show_help(c);
	int status = c->run(&args, &e);
	if (status >= 0)
		return status;
	log_say("%s", e.text);
	return c->failure_status != 0 ? c->failure_status : EXIT_FAILURE;
}

static int hand_over(const char *program, char **argv)
{
	char path[PATH_MAX];
	struct err e;

	if (spawn_find(program, path, &e) == 0) {
		execv(path, argv);
		err_fill_sys(&e, "start %s", path);
	}
	log_say("%s", e.text);
	return EXIT_FAILURE;
}

int cli_main(const struct cli_command *const *table, size_t count, int argc,
	     char **argv)
{
	const char *const *words = (const char *const *)argv + MIN(argc, 1);
	bool help = words[0] == NULL || asks_for_help(words[0]);

	commands = table;
	ncommands = count;
	if (is_word(words[0], "--version") || is_word(words[0], "version"))
		return show_version();
	if (is_word(words[0], DESCRIBE_ARGUMENT))
		return describe();
	if (asks_for_help(words[0]))
		words++;

	for (size_t i = 0; i < ncommands; i++) {
		const struct cli_command *c = commands[i];
		const char *const *rest = after_name(c, words);

		if (rest != NULL && c->program != NULL)
			return hand_over(c->program, argv);
		if (rest != NULL)
			return help ? show_help(c) : run_command(c, rest);
	}

	const char *group = is_group(words[0]) ? *words++ : NULL;
	if (asks_for_help(words[0]) || (help && words[0] == NULL))
		return show_commands(group);
	return unknown_command(group, words[0]);
}
