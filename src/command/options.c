#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/nearest.h"
#include "command/cli.h"

static size_t count_options(const struct cli_command *c)
{
	size_t n = 0;

	while (c->options != NULL && c->options[n].name != NULL)
		n++;
	return n;
}

static const struct cli_option *by_name(const struct cli_command *c,
					struct slice name)
{
	for (size_t i = 0; i < count_options(c); i++)
		if (slice_eq(name, slice_str(c->options[i].name)))
			return &c->options[i];
	return NULL;
}

static const struct cli_option *by_letter(const struct cli_command *c,
					  char letter)
{
	for (size_t i = 0; i < count_options(c); i++)
		if (c->options[i].letter == letter)
			return &c->options[i];
	return NULL;
}

static void list_add(struct cli_list *list, const char *word)
{
	list->items = xreallocarray(list->items, list->count + 2,
				    sizeof(*list->items));
	list->items[list->count++] = word;
	list->items[list->count] = NULL;
}

static struct cli_list list_new(void)
{
	return (struct cli_list){.items = NEW(const char *)};
}

static int unknown_option(const struct cli_command *c, struct slice name,
			  struct err *e)
{
	struct nearest near = nearest_to(name);

	nearest_offer(&near, "help");
	for (size_t i = 0; i < count_options(c); i++)
		nearest_offer(&near, c->options[i].name);
	if (near.best != NULL)
		return err_set(e, ERR_INVALID,
			       "unknown option --%.*s; did you mean --%s?",
			       SLICE_FMT(name), near.best);
	return err_set(e, ERR_INVALID, "unknown option --%.*s",
		       SLICE_FMT(name));
}

/* Finds the option that word names, and the value attached to it, if any. */
static int identify(const struct cli_command *c, const char *word,
		    const struct cli_option **option, const char **attached,
		    struct err *e)
{
	if (word[1] != '-') {
		*option = by_letter(c, word[1]);
		*attached = word[2] != '\0' ? word + 2 : NULL;
		if (*option == NULL)
			return err_set(e, ERR_INVALID, "unknown option -%c",
				       word[1]);
		return 0;
	}
	struct slice name = slice_of(word + 2, strcspn(word + 2, "="));
	const char *equals = strchr(word, '=');

	*option = by_name(c, name);
	*attached = equals != NULL ? equals + 1 : NULL;
	return *option != NULL ? 0 : unknown_option(c, name, e);
}

/* Returns how many words the option took. */
static int take_option(struct cli_args *args, const char *const *words,
		       struct err *e)
{
	const struct cli_option *o = NULL;
	const char *value = NULL;

	if (identify(args->command, words[0], &o, &value, e) < 0)
		return -1;
	struct cli_list *given = &args->values[o - args->command->options];
	bool detached = o->value != NULL && value == NULL;

	if (o->value == NULL && value != NULL)
		return err_set(e, ERR_INVALID, "--%s takes no value", o->name);
	if (detached && (words[1] == NULL || !strncmp(words[1], "--", 2)))
		return err_set(e, ERR_INVALID, "--%s needs a value: --%s %s",
			       o->name, o->name, o->value);
	/* Letting the last one win would silently drop, say, a policy. */
	if (o->value != NULL && given->count > 0 && !o->repeatable)
		return err_set(e, ERR_INVALID, "--%s may be given only once",
			       o->name);
	if (detached)
		value = words[1];
	list_add(given, value != NULL ? value : "");
	return detached ? 2 : 1;
}

static int check_operands(const struct cli_args *args, struct err *e)
{
	const struct cli_command *c = args->command;

	if (args->operands.count < c->min_operands)
		return err_set(e, ERR_INVALID, "too few arguments: expected %s",
			       c->operands);
	if (args->operands.count > c->max_operands)
		return err_set(e, ERR_INVALID,
			       "too many arguments: expected %s",
			       c->max_operands > 0 ? c->operands : "none");
	return 0;
}

int cli_parse(const struct cli_command *command, const char *const *words,
	      struct cli_args *out, struct err *e)
{
	bool options_ended = false;

	*out = (struct cli_args){.command = command, .operands = list_new()};
	out->values = xcalloc(count_options(command), sizeof(*out->values));
	for (size_t i = 0; i < count_options(command); i++)
		out->values[i] = list_new();

	while (*words != NULL) {
		const char *word = *words;
		int taken = 1;

		if (options_ended || word[0] != '-' || word[1] == '\0') {
			list_add(&out->operands, word);
			options_ended |= command->wraps_command;
		} else if (!strcmp(word, "--")) {
			options_ended = true;
		} else if (!strcmp(word, "--help") || !strcmp(word, "-h")) {
			out->help = true;
			return 0;
		} else {
			taken = take_option(out, words, e);
		}
		if (taken < 0)
			return -1;
		words += taken;
	}
	return check_operands(out, e);
}

void cli_args_fini(struct cli_args *args)
{
	if (args->command == NULL)
		return;
	for (size_t i = 0; i < count_options(args->command); i++)
		free(args->values[i].items);
	free(args->values);
	free(args->operands.items);
	*args = (struct cli_args){0};
}

struct cli_list cli_values(const struct cli_args *args, const char *name)
{
	const struct cli_option *o = by_name(args->command, slice_str(name));

	REQUIRE(o != NULL);
	return args->values[o - args->command->options];
}

const char *cli_value(const struct cli_args *args, const char *name)
{
	return cli_values(args, name).items[0];
}

bool cli_flag(const struct cli_args *args, const char *name)
{
	return cli_values(args, name).count > 0;
}

int cli_print(const struct buf *text, struct err *e)
{
	if (text->bad)
		return err_set(e, ERR_LIMIT, "the output is too long");
	if (fd_write_all(STDOUT_FILENO, buf_slice(text), e) < 0)
		return err_wrap(e, "standard output");
	return 0;
}

int cli_misuse(const struct cli_args *args, const char *why)
{
	const struct cli_command *c = args->command;

	log_say("%s\nSee `airlock %s --help`.", why, c->name);
	return c->failure_status != 0 ? c->failure_status : EXIT_USAGE;
}
