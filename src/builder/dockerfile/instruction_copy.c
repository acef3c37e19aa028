/* COPY, ADD and WORKDIR: their words as a struct copy, and its layer. */
#include "base/mem.h"
#include "builder/dockerfile/copy.h"
#include "builder/dockerfile/instructions.h"
#include "builder/dockerfile/place.h"

static const char *in_workdir(struct stage *s, const char *path)
{
	AUTO(freep)
	char *joined = xasprintf(
		"%s/%s", path[0] != '/' && s->workdir ? s->workdir : "", path);

	return arena_str(&s->build->arena, slice_str(joined));
}

static int add_layer(struct stage *s, const struct copy *c, struct err *e)
{
	struct copy_result made;
	struct strings words = {0};
	char key[DIGEST_SIZE];

	if (copy_make_layer(s->build->draft, c, &made, e) < 0)
		return -1;
	strings_add(&words, &s->build->arena, slice_str(made.fingerprint));
	stage_key(s, &words, key);
	return stage_recall(s, key) ? 0 : stage_advance(s, key, made.layer, e);
}

int instruction_workdir(struct stage *s, const struct step *step, struct err *e)
{
	struct scope scope = stage_scope(s);
	struct owner owner = {0};
	struct place there;
	const char *given;

	if (expand_word(&scope, slice_str(step->text), &given, e) < 0)
		return -1;

	AUTO(freep) char *clean = place_clean(in_workdir(s, given), NULL);
	s->workdir = NULL;
	s->workdir = in_workdir(s, clean);

	AUTO(root_close) struct root root = {.fd = -1};
	if (stage_open(s, &root, e) < 0 ||
	    place_find(&root, s->workdir, &there, e) < 0)
		return -1;
	if (S_ISDIR(there.st.st_mode))
		return 0;
	if (s->user != NULL && owner_find(&root, s->user, &owner, e) < 0)
		return -1;
	return add_layer(s,
			 &(struct copy){.root = &root,
					.target = s->workdir,
					.owner = &owner},
			 e);
}

static struct strings split(struct stage *s, const struct step *step)
{
	struct strings words = {0};

	if (step->is_list)
		return step->list;
	for (struct slice rest = slice_str(step->text); rest.len > 0;)
		strings_add(&words, &s->build->arena,
			    dockerfile_word(&rest, s->build->file->escape));
	return words;
}

static int read_item(struct stage *s, const struct step *step, const char *word,
		     struct copy_item *out, struct err *e)
{
	struct scope scope = stage_scope(s);

	for (size_t i = 0; i < step->ndocuments; i++) {
		const struct document *d = &step->documents[i];

		if (strcmp(word, d->marker) != 0)
			continue;
		*out = (struct copy_item){d->name, d->body};
		return d->expands ? expand_document(&scope, slice_str(d->body),
						    &out->content, e)
				  : 0;
	}
	if (expand_word(&scope, slice_str(word), &out->name, e) < 0)
		return -1;
	if (strstr(out->name, "://") != NULL ||
	    slice_starts(slice_str(out->name), S("git@")))
		return err_set(
			e, ERR_INVALID,
			"a URL is not supported; fetch it in a RUN, under the policy");
	return 0;
}

static int read_words(struct stage *s, const struct step *step, struct copy *c,
		      struct err *e)
{
	struct scope scope = stage_scope(s);
	struct strings words = split(s, step);

	if (words.n < 2)
		return err_set(e, ERR_INVALID, "give a source and a target");

	struct copy_item *items =
		arena_alloc(scope.arena, words.n, sizeof(*items));
	for (c->items = items; c->nitems < words.n - 1; c->nitems++)
		if (read_item(s, step, words.items[c->nitems],
			      &items[c->nitems], e) < 0)
			return -1;
	if (expand_word(&scope, slice_str(words.items[c->nitems]), &c->target,
			e) < 0)
		return -1;
	c->target = in_workdir(s, c->target);
	return 0;
}

static int read_mode(const char *text, mode_t *out, struct err *e)
{
	unsigned long mode = strtoul(text, NULL, 8);

	if (text[0] == '\0' || text[strspn(text, "01234567")] != '\0' ||
	    mode > ALLPERMS)
		return err_set(e, ERR_INVALID,
			       "--chmod takes an octal mode, such as 755");
	*out = (mode_t)mode;
	return 0;
}

static int open_other(struct stage *s, const struct step *step,
		      struct source *out, struct err *e)
{
	struct stage other;

	if (stage_origin(s, step, &other, e) < 0)
		return -1;
	return stage_open(&other, &out->root, e);
}

int instruction_copy(struct stage *s, const struct step *step, struct err *e)
{
	AUTO(source_close) struct source other = {.root.fd = -1};
	AUTO(root_close) struct root root = {.fd = -1};
	struct copy c = {.root = &root,
			 .unpacks = strcmp(step->keyword, "ADD") == 0};
	bool from = variables_get(&step->flags, S("from")) != NULL;
	const char *chown, *chmod;
	struct owner owner;
	mode_t mode;

	if (stage_open(s, &root, e) < 0 || read_words(s, step, &c, e) < 0 ||

	    instruction_flag(s, step, "chown", &chown, e) < 0 ||
	    instruction_flag(s, step, "chmod", &chmod, e) < 0)
		return -1;
	if ((from && open_other(s, step, &other, e) < 0) ||
	    (chown != NULL && owner_find(&root, chown, &owner, e) < 0) ||
	    (chmod != NULL && read_mode(chmod, &mode, e) < 0))
		return -1;
	c.source = from ? &other : s->build->options->context;
	c.owner = chown != NULL ? &owner : NULL;
	c.mode = chmod != NULL ? &mode : NULL;
	return add_layer(s, &c, e);
}
