#include "builder/dockerfile/instructions.h"

static int set_variable(struct stage *s, struct strings *list,
			struct slice name, const char *value, struct err *e)
{
	struct scope scope = stage_scope(s);
	const char *plain;

	if (expand_word(&scope, name, &plain, e) < 0)
		return -1;
	if (plain[0] == '\0' || strchr(plain, '=') != NULL)
		return err_set(e, ERR_INVALID, "a variable needs a name");
	variables_set(list, scope.arena, slice_str(plain), value);
	if (list->n > MANIFEST_ENV_MAX)
		return err_set(e, ERR_LIMIT, "more than %d variables",
			       MANIFEST_ENV_MAX);
	return 0;
}

/* The command line wins, then the default, then what came before FROM. */
static int apply_arg(struct stage *s, const struct step *step, struct err *e)
{
	struct scope scope = stage_scope(s);

	for (struct slice rest = slice_str(step->text); rest.len > 0;) {
		struct slice word = dockerfile_word(&rest, scope.escape);
		struct slice preset = word, name = slice_cut(&preset, '=');
		const char *value =
			variables_get(&s->build->options->args, name);

		if (value == NULL && slice_has(word, '=') &&
		    expand_word(&scope, preset, &value, e) < 0)
			return -1;
		if (value == NULL)
			value = variables_get(&s->build->args, name);
		if (value != NULL &&
		    set_variable(s, &s->args, name, value, e) < 0)
			return -1;
	}
	return 0;
}

/* NAME=VALUE..., all of which see the earlier variables; or NAME VALUE. */
static int apply_env(struct stage *s, const struct step *step, struct err *e)
{
	struct scope scope = stage_scope(s);
	struct strings fresh = {0};

	for (struct slice rest = slice_str(step->text); rest.len > 0;) {
		struct slice word = dockerfile_word(&rest, scope.escape);
		struct slice text = word, name = slice_cut(&text, '=');
		const char *value;

		if (!slice_has(word, '=')) {
			if (fresh.n > 0 || rest.len == 0)
				return err_set(e, ERR_INVALID,
					       "give NAME=VALUE");
			text = slice_trim(rest);
			rest.len = 0;
		}
		if (expand_word(&scope, text, &value, e) < 0 ||
		    set_variable(s, &fresh, name, value, e) < 0)
			return -1;
	}
	for (size_t i = 0; i < fresh.n; i++) {
		struct slice value = slice_str(fresh.items[i]);
		struct slice name = slice_cut(&value, '=');

		variables_set(&s->env, scope.arena, name,
			      fresh.items[i] + name.len + 1);
	}
	return 0;
}

static int apply_user(struct stage *s, const struct step *step, struct err *e)
{
	struct scope scope = stage_scope(s);

	if (expand_word(&scope, slice_str(step->text), &s->user, e) < 0)
		return -1;
	if (s->user[0] == '\0' || strpbrk(s->user, " \t") != NULL)
		return err_set(e, ERR_INVALID, "give USER or USER:GROUP");
	return 0;
}

static int apply_shell(struct stage *s, const struct step *step, struct err *e)
{
	if (!step->is_list || step->list.n == 0)
		return err_set(
			e, ERR_INVALID,
			"give a JSON list, such as [\"/bin/bash\", \"-c\"]");
	s->shell = step->list;
	return 0;
}

static const struct instruction {
	const char *keyword;
	/* NULL for metadata, which means nothing to a sandbox. */
	int (*apply)(struct stage *s, const struct step *step, struct err *e);
	const char *flags[6];
} instructions[] = {
	{"ADD", instruction_copy, {"chmod", "chown", "link"}},
	{"ARG", apply_arg},
	{"CMD"},
	{"COPY", instruction_copy, {"chmod", "chown", "from", "link"}},
	{"ENTRYPOINT"},
	{"ENV", apply_env},
	{"EXPOSE"},
	{"FROM", NULL, {"platform"}},
	{"HEALTHCHECK",
	 NULL,
	 {"interval", "retries", "start-interval", "start-period", "timeout"}},
	{"LABEL"},
	{"MAINTAINER"},
	{"RUN", instruction_run},
	{"SHELL", apply_shell},
	{"STOPSIGNAL"},
	{"USER", apply_user},
	{"VOLUME"},
	{"WORKDIR", instruction_workdir},
};

static const struct instruction *find(const char *keyword)
{
	for (size_t i = 0; i < ARRAY_LEN(instructions); i++)
		if (strcmp(instructions[i].keyword, keyword) == 0)
			return &instructions[i];
	return NULL;
}

static bool has_flag(const struct instruction *in, struct slice name)
{
	for (size_t i = 0; in->flags[i] != NULL; i++)
		if (slice_eq(name, slice_str(in->flags[i])))
			return true;
	return false;
}

int instruction_check(const struct step *step, struct err *e)
{
	const struct instruction *in = find(step->keyword);

	if (in == NULL)
		return err_set(e, ERR_INVALID, "%.40s is not supported",
			       step->keyword);
	for (size_t i = 0; i < step->flags.n; i++) {
		struct slice value = slice_str(step->flags.items[i]);
		struct slice name = slice_cut(&value, '=');

		if (!has_flag(in, name))
			return err_set(e, ERR_INVALID,
				       "%s --%.*s is not supported",
				       step->keyword, SLICE_FMT(name));
		if (value.len == 0 && !slice_eq(name, S("link")))
			return err_set(e, ERR_INVALID, "give --%.*s=VALUE",
				       SLICE_FMT(name));
	}
	if (step->text[0] == '\0')
		return err_set(e, ERR_INVALID, "%s needs an argument",
			       step->keyword);
	return 0;
}

int instruction_apply(struct stage *s, const struct step *step, struct err *e)
{
	const struct instruction *in = find(step->keyword);

	REQUIRE(in != NULL);
	return in->apply != NULL ? in->apply(s, step, e) : 0;
}

int instruction_flag(struct stage *s, const struct step *step, const char *name,
		     const char **out, struct err *e)
{
	const char *value = variables_get(&step->flags, slice_str(name));
	struct scope scope = stage_scope(s);

	*out = NULL;
	return value != NULL ? expand_word(&scope, slice_str(value), out, e)
			     : 0;
}
