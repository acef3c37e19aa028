#include "builder/dockerfile/build.h"

#include <strings.h>

#include "base/log.h"
#include "base/mem.h"
#include "builder/dockerfile/instructions.h"
#include "builder/oci.h"
#include "builder/recipe.h"

#define PLATFORM "linux/" OCI_ARCHITECTURE

#define STAGES_MAX 64
#define SHOWN_LEN 100 /* of a step's text */
#define USUAL_PATH                                                             \
	"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static const char *const platform_args[] = {
	"BUILDARCH=" OCI_ARCHITECTURE,
	"BUILDOS=linux",
	"BUILDPLATFORM=" PLATFORM,
	"TARGETARCH=" OCI_ARCHITECTURE,
	"TARGETOS=linux",
	"TARGETPLATFORM=" PLATFORM,
};

void build_fini(struct build *b)
{
	for (size_t i = 0; i < b->nheld; i++)
		template_free(b->held[i]);
	free(b->held);
	arena_fini(&b->arena);
}

static bool is(const struct step *step, const char *keyword)
{
	return strcmp(step->keyword, keyword) == 0;
}

static char *describe(const struct step *step)
{
	char room[SHOWN_LEN];
	struct buf text = buf_over(room, sizeof(room));
	struct slice rest = slice_str(step->text);

	for (size_t i = 0; i < step->flags.n; i++)
		buf_printf(&text, "--%s ", step->flags.items[i]);

	size_t left = sizeof(room) - buf_len(&text);
	buf_put(&text, slice_head(rest, left));
	return xasprintf("line %u: %s %.*s%s", step->line, step->keyword,
			 SLICE_FMT(buf_slice(&text)),
			 rest.len > left ? "..." : "");
}

static int blame(const struct step *step, struct err *e)
{
	AUTO(freep) char *text = describe(step);

	return err_wrap(e, "%s", text);
}

static void announce(struct build *b, const struct step *step)
{
	AUTO(freep) char *text = describe(step);

	log_say("step %zu/%zu, %s", ++b->steps_begun, b->steps_needed, text);
}

/* By name or by number, among the first `count`; or NULL. */
static struct stage *find_stage(struct build *b, size_t count, const char *name)
{
	uint64_t number;

	for (size_t i = 0; i < count; i++)
		if (name[0] != '\0' && strcasecmp(b->stages[i].name, name) == 0)
			return &b->stages[i];
	if (slice_to_u64(slice_str(name), STAGES_MAX, &number) &&
	    number < count)
		return &b->stages[number];
	return NULL;
}

/* FROM IMAGE [AS NAME] */
static int add_stage(struct build *b, const struct step *from, struct err *e)
{
	struct slice rest = slice_str(from->text);

	dockerfile_word(&rest, b->file->escape);

	struct slice as = dockerfile_word(&rest, b->file->escape);
	const char *name =
		arena_str(&b->arena, dockerfile_word(&rest, b->file->escape));
	if (as.len > 0 &&
	    (!slice_eq_nocase(as, S("AS")) || name[0] == '\0' || rest.len > 0))
		return err_set(e, ERR_INVALID, "give FROM IMAGE [AS NAME]");
	if (find_stage(b, b->nstages, name) != NULL)
		return err_set(e, ERR_INVALID, "there is a stage %s already",
			       name);
	if (b->nstages == STAGES_MAX)
		return err_set(e, ERR_LIMIT, "more than %d stages", STAGES_MAX);
	b->stages[b->nstages++] = (struct stage){b, from, .name = name};
	return 0;
}

static int plan_step(struct build *b, const struct step *step, struct err *e)
{
	struct stage top = {b, .args = b->args};

	if (instruction_check(step, e) < 0 ||
	    (is(step, "FROM") && add_stage(b, step, e) < 0))
		return -1;
	if (b->nstages > 0) {
		b->stages[b->nstages - 1].nsteps++;
		return 0;
	}
	if (!is(step, "ARG"))
		return err_set(e, ERR_INVALID, "only ARG may come before FROM");
	if (instruction_apply(&top, step, e) < 0)
		return -1;
	b->args = top.args;
	return 0;
}

static int plan(struct build *b, struct err *e)
{
	b->stages = arena_alloc(&b->arena, STAGES_MAX, sizeof(*b->stages));
	for (size_t i = 0; i < ARRAY_LEN(platform_args); i++)
		strings_add(&b->args, &b->arena, slice_str(platform_args[i]));
	for (size_t i = 0; i < b->file->nsteps; i++)
		if (plan_step(b, &b->file->steps[i], e) < 0)
			return err_wrap(e, "line %u", b->file->steps[i].line);
	return b->nstages > 0 ? 0 : err_set(e, ERR_INVALID, "there is no FROM");
}

/* What is pulled keeps its name, so the next build finds it here. */
static int open_or_pull(struct build *b, const char *image,
			struct template **out, struct err *e)
{
	const struct home *home = draft_home(b->draft);
	const char *tenant = draft_tenant(b->draft);
	AUTO(freep) char *name = pull_name(image);

	if (strcmp(image, TEMPLATE_HOST) == 0)
		return err_set(e, ERR_INVALID,
			       "nothing can be built on the template host");
	if (template_open(home, tenant, image, out, e) == 0 ||
	    template_open(home, tenant, name, out, e) == 0)
		return 0;
	if (recipe_exists(image) ||
	    (e->code != ERR_NOT_FOUND && e->code != ERR_INVALID))
		return -1;
	if (pull_image(b->draft, b->options->registry, image, name, out, e) < 0)
		return err_wrap(
			e, "%s is no stage or template, and pulling it failed",
			image);
	return 0;
}

static int borrow_template(struct stage *s, const char *image, struct err *e)
{
	struct template *t;

	if (open_or_pull(s->build, image, &t, e) < 0)
		return -1;
	s->root = build_hold(s->build, t);
	s->borrowed = true;
	s->workdir = t->manifest.workdir;
	s->user = t->manifest.user;
	s->service = t->manifest.service;
	for (size_t i = 0; t->manifest.env[i] != NULL; i++)
		strings_add(&s->env, &s->build->arena,
			    slice_str(t->manifest.env[i]));
	return 0;
}

/* What a FROM or a --from names, or NULL. Only the first ARGs count there. */
static int read_origin(struct build *b, const struct step *step,
		       const char **out, struct err *e)
{
	struct stage top = {b, .args = b->args};
	struct scope scope = stage_scope(&top);
	struct slice rest = slice_str(step->text);

	if (!is(step, "FROM"))
		return instruction_flag(&top, step, "from", out, e);
	return expand_word(&scope, dockerfile_word(&rest, scope.escape), out,
			   e);
}

int stage_origin(struct stage *s, const struct step *step, struct stage *out,
		 struct err *e)
{
	struct build *b = s->build;
	const char *name;

	if (read_origin(b, step, &name, e) < 0)
		return -1;

	struct stage *earlier = find_stage(b, (size_t)(s - b->stages), name);
	*out = earlier != NULL ? *earlier : (struct stage){b};
	if (earlier != NULL)
		return 0;
	strings_add(&out->shell, &b->arena, S("/bin/sh"));
	strings_add(&out->shell, &b->arena, S("-c"));
	return strcmp(name, "scratch") == 0 ? 0 : borrow_template(out, name, e);
}

int stage_begin(struct stage *s, struct err *e)
{
	struct stage top = {s->build, .args = s->build->args}, parent;
	struct scope scope = stage_scope(s);
	const char *platform;

	if (instruction_flag(&top, s->steps, "platform", &platform, e) < 0)
		return -1;
	if (platform != NULL && strcmp(platform, PLATFORM) != 0)
		return err_set(e, ERR_INVALID,
			       "only the platform " PLATFORM " is supported");
	if (stage_origin(s, s->steps, &parent, e) < 0)
		return -1;
	s->root = parent.root;
	s->borrowed = parent.borrowed;
	s->shell = parent.shell;
	s->workdir = parent.workdir;
	s->user = parent.user;
	s->service = parent.service;
	for (size_t i = 0; i < parent.env.n; i++)
		strings_add(&s->env, scope.arena,
			    slice_str(parent.env.items[i]));
	for (size_t i = 0; i < parent.args.n; i++)
		strings_add(&s->args, scope.arena,
			    slice_str(parent.args.items[i]));
	if (variables_get(&s->env, S("PATH")) == NULL)
		variables_set(&s->env, scope.arena, S("PATH"), USUAL_PATH);
	return 0;
}

static int build_stage(struct stage *s, struct err *e)
{
	for (size_t i = 0; i < s->nsteps; i++) {
		const struct step *step = &s->steps[i];

		announce(s->build, step);
		if ((i == 0 ? stage_begin(s, e)
			    : instruction_apply(s, step, e)) < 0)
			return blame(step, e);
	}
	return 0;
}

static int mark_origins(const struct stage *s, size_t index, struct err *e)
{
	struct build *b = s->build;

	for (size_t i = 0; i < s->nsteps; i++) {
		const struct step *step = &s->steps[i];
		const char *name;

		if (read_origin(b, step, &name, e) < 0)
			return blame(step, e);

		struct stage *origin =
			name != NULL ? find_stage(b, index, name) : NULL;
		if (origin != NULL)
			origin->needed = true;
	}
	return 0;
}

static int build_needed(struct build *b, struct err *e)
{
	for (size_t i = b->nstages; i-- > 0;) {
		if (!b->stages[i].needed)
			continue;
		if (mark_origins(&b->stages[i], i, e) < 0)
			return -1;
		b->steps_needed += b->stages[i].nsteps;
	}
	for (size_t i = 0; i < b->nstages; i++)
		if (b->stages[i].needed && build_stage(&b->stages[i], e) < 0)
			return -1;
	return 0;
}

static void mention_user(const char *user)
{
	struct slice rest = slice_str(user), name = slice_cut(&rest, ':');

	if (name.len > 0 && !slice_eq(name, S("user")))
		log_say("USER applies only to the build; to run as that user, give --user %.*s",
			SLICE_FMT(name));
}

int stage_commit(const struct stage *s, const char *name, struct template **out,
		 struct err *e)
{
	struct manifest m = stage_layers(s);

	m.workdir = s->workdir;
	m.user = s->user;
	m.service = s->service;
	for (size_t i = 0; i < s->env.n; i++)
		if (manifest_set_env(&m, s->env.items[i], e) < 0)
			return -1;
	return draft_commit(s->build->draft, &m, name, out, e);
}

int build_template(struct draft *draft, const struct build_options *options,
		   const struct dockerfile *file, const char *name,
		   struct template **out, struct err *e)
{
	AUTO(build_fini) struct build b = {draft, options, file};

	if (draft_check_name(name, e) < 0 || plan(&b, e) < 0)
		return -1;

	struct stage *last =
		options->target != NULL
			? find_stage(&b, b.nstages, options->target)
			: &b.stages[b.nstages - 1];
	if (last == NULL)
		return err_set(e, ERR_NOT_FOUND, "there is no stage %s",
			       options->target);
	last->needed = true;
	if (build_needed(&b, e) < 0 || stage_commit(last, name, out, e) < 0)
		return -1;
	mention_user(last->user);
	return 0;
}
