/* RUN: its three forms as a command, which runs unless it is cached. */
#include "base/mem.h"
#include "builder/dockerfile/instructions.h"
#include "builder/dockerfile/owner.h"
#include "builder/dockerfile/sandbox.h"

static void add(struct strings *list, struct arena *a, const char *word)
{
	strings_add(list, a, slice_str(word));
}

static void add_all(struct strings *list, struct arena *a,
		    const struct strings *words)
{
	for (size_t i = 0; i < words->n; i++)
		add(list, a, words->items[i]);
}

/* As the kernel would start it, but from a pipe, so that no file is left. */
static void add_script(struct strings *argv, struct arena *a,
		       const struct document *d)
{
	AUTO(freep)
	char *starter = xasprintf("exec \"$@\" /dev/fd/3 3<<'%s'\n%s%s\n",
				  d->name, d->body, d->name);
	struct slice body = slice_str(d->body + strlen("#!"));
	struct slice line = slice_cut(&body, '\n');

	add(argv, a, "/bin/sh");
	add(argv, a, "-c");
	add(argv, a, starter);
	add(argv, a, "sh");
	strings_add(argv, a, dockerfile_word(&line, '\\'));
	if (slice_trim(line).len > 0)
		strings_add(argv, a, slice_trim(line));
}

static void add_command(struct strings *argv, struct stage *s,
			const struct step *step)
{
	AUTO(buf_fini) struct buf text = buf_new(SIZE_MAX / 2);
	const struct document *first = step->documents;
	struct arena *a = &s->build->arena;
	bool alone =
		step->ndocuments == 1 && strcmp(step->text, first->marker) == 0;

	if (step->is_list) {
		add_all(argv, a, &step->list);
		return;
	}
	if (alone && slice_starts(slice_str(first->body), S("#!"))) {
		add_script(argv, a, first);
		return;
	}
	buf_str(&text, alone ? first->body : step->text);
	for (size_t i = 0; !alone && i < step->ndocuments; i++)
		buf_printf(&text, "\n%s%s", step->documents[i].body,
			   step->documents[i].name);
	add_all(argv, a, &s->shell);
	strings_add(argv, a, buf_slice(&text));
}

/* As Docker has it: a number that is no account's is in group 0. */
static int find_account(struct stage *s, const char **out, struct err *e)
{
	AUTO(root_close) struct root root = {.fd = -1};
	struct owner asked;
	uint64_t uid = 0;

	*out = s->user != NULL ? s->user : "root";
	bool is_number = slice_to_u64(slice_str(*out), UINT32_MAX, &uid);
	if (!is_number && strchr(*out, ':') == NULL)
		return 0;
	if (stage_open(s, &root, e) < 0 ||
	    owner_find(&root, *out, &asked, e) < 0)
		return -1;
	if (is_number && owner_has_account(&root, *out))
		return 0;

	AUTO(freep)
	char *ids = xasprintf("%u:%u", asked.uid, is_number ? 0 : asked.gid);
	*out = arena_str(&s->build->arena, slice_str(ids));
	return 0;
}

static void find_key(struct stage *s, const struct strings *argv,
		     const struct strings *env, char key[static DIGEST_SIZE])
{
	struct arena *a = &s->build->arena;
	struct strings words = {0};

	add(&words, a, "RUN");
	add(&words, a, s->user);
	add(&words, a, s->workdir);
	add_all(&words, a, env);
	add(&words, a, "--"); /* no variable looks like this */
	add_all(&words, a, argv);
	stage_key(s, &words, key);
}

int instruction_run(struct stage *s, const struct step *step, struct err *e)
{
	struct build *b = s->build;
	struct sandbox_step job = {b->options->sandbox,
				   .announce = !b->has_run};
	char key[DIGEST_SIZE], layer[DIGEST_SIZE];
	struct strings argv = {0}, env = {0};

	add_command(&argv, s, step);
	if (argv.n == 0)
		return err_set(e, ERR_INVALID, "the command is empty");
	add_all(&env, &b->arena, &s->args);
	add_all(&env, &b->arena, &s->env); /* the later one wins */
	find_key(s, &argv, &env, key);
	if (stage_recall(s, key))
		return 0;
	if (stage_settle(s, e) < 0 || find_account(s, &job.command.user, e) < 0)
		return -1;
	job.root = s->root;
	job.command.argv = (char *const *)argv.items;
	job.command.env = (char *const *)env.items;
	job.command.cwd = s->workdir != NULL ? s->workdir : "/";
	b->has_run = true;
	if (sandbox_run_step(b->draft, &job, layer, e) < 0)
		return -1;
	return stage_advance(s, key, layer, e);
}
