#include "builder/plan/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "builder/dockerfile/instructions.h"
#include "builder/dockerfile/owner.h"
#include "image/start.h"

#define USUAL_USER "user"
#define SHOWN_LEN 200

struct run {
	struct build build;
	struct build_options options;
	struct stage stage;
	int uploads;
};

/* Adds the account $1. Images differ in their tools for that, or have none. */
static const char add_account[] =
	"id=1000\n"
	"while grep -qs \"^[^:]*:[^:]*:$id:\" /etc/passwd /etc/group; do\n"
	"  id=$((id + 1))\n"
	"done\n"
	"echo \"$1:*:$id:$id::/home/$1:/bin/bash\" >>/etc/passwd\n"
	"echo \"$1:x:$id:\" >>/etc/group\n"
	"mkdir -p \"/home/$1\" /etc/sudoers.d\n"
	"[ ! -d /etc/skel ] || cp -a /etc/skel/. \"/home/$1\"\n"
	"chown -R $id:$id \"/home/$1\"\n"
	"[ \"$1\" != " USUAL_USER
	" ] || printf '%s\\n' 'Defaults !env_reset' \\\n"
	"  \"$1 ALL=(ALL:ALL) NOPASSWD: SETENV: ALL\" >\"/etc/sudoers.d/$1\"\n";

static void run_fini(struct run *r)
{
	build_fini(&r->build);
}

/* Takes the text, and gives a copy that lasts as long as the build. */
static const char *keep(struct run *r, char *text)
{
	AUTO(freep) char *taken = text;

	return arena_str(&r->build.arena, slice_str(taken));
}

/* A word of a Dockerfile that stands for exactly this text. */
static const char *literal(struct run *r, struct slice text)
{
	char *word = arena_alloc(&r->build.arena, 2 * text.len + 1, 1);

	for (size_t i = 0; i < text.len; i++) {
		word[2 * i] = '\\';
		word[2 * i + 1] = (char)text.ptr[i];
	}
	return word;
}

static void add(struct run *r, struct strings *list, const char *word)
{
	strings_add(list, &r->build.arena, slice_str(word));
}

static const char *optional(const struct plan_step *step, size_t index)
{
	return index < step->args.n && step->args.items[index][0] != '\0'
		       ? step->args.items[index]
		       : NULL;
}

static int run_as(struct run *r, const char *user, const char *const *argv,
		  struct err *e)
{
	struct step step = {.keyword = "RUN", .is_list = true};
	const char *usual = TAKE_LEAVING(r->stage.user, user);

	for (; *argv != NULL; argv++)
		add(r, &step.list, *argv);

	int result = instruction_run(&r->stage, &step, e);
	r->stage.user = usual;
	return result;
}

static int become(struct run *r, const char *user, struct err *e)
{
	AUTO(root_close) struct root root = {.fd = -1};
	struct owner owner;
	struct err absent;

	r->stage.user = user;
	if (stage_open(&r->stage, &root, e) < 0)
		return -1;
	if (owner_find(&root, user, &owner, &absent) == 0)
		return 0;
	if (strpbrk(user, ":/ \t\n") != NULL || user[0] == '.')
		return err_set(e, absent.code, "%s", absent.text);
	return run_as(r, "root",
		      (const char *[]){"/bin/sh", "-ec", add_account, "sh",
				       user, NULL},
		      e);
}

static int apply_user(struct run *r, const struct plan_step *step,
		      struct err *e)
{
	return become(r, step->args.items[0], e);
}

/* In a login shell, whose profile would otherwise undo the template's PATH. */
static int apply_run(struct run *r, const struct plan_step *step, struct err *e)
{
	const char *user = optional(step, 1);
	const char *argv[] = {
		"/bin/bash",
		"-lc",
		keep(r, xasprintf("PATH=$1:$PATH; shift; %s%s",
				  r->stage.workdir != NULL ? "" : "cd; ",
				  step->args.items[0])),
		"bash",
		variables_get(&r->stage.env, S("PATH")),
		NULL};

	if (run_as(r, user != NULL ? user : r->stage.user, argv, e) < 0)
		return err_wrap(e, "failed to run command '%.*s'", SHOWN_LEN,
				step->args.items[0]);
	return 0;
}

static int apply_env(struct run *r, const struct plan_step *step, struct err *e)
{
	struct scope scope = stage_scope(&r->stage);

	for (size_t i = 0; i < step->args.n; i += 2) {
		const char *name = step->args.items[i], *value;

		if (name[0] == '\0' || strchr(name, '=') != NULL)
			return err_set(e, ERR_INVALID,
				       "\"%.*s\" cannot name a variable",
				       SHOWN_LEN, name);
		if (expand_document(&scope, slice_str(step->args.items[i + 1]),
				    &value, e) < 0)
			return -1;
		variables_set(&r->stage.env, scope.arena, slice_str(name),
			      value);
		if (r->stage.env.n > MANIFEST_ENV_MAX)
			return err_set(e, ERR_LIMIT, "more than %d variables",
				       MANIFEST_ENV_MAX);
	}
	return 0;
}

static int apply_workdir(struct run *r, const struct plan_step *step,
			 struct err *e)
{
	return instruction_workdir(
		&r->stage,
		&(struct step){
			.text = literal(r, slice_str(step->args.items[0]))},
		e);
}

/* As a template of one layer, so that only the jailed unpacker reads it. */
static int open_upload(struct run *r, const char *name, struct template **out,
		       struct err *e)
{
	AUTO(closep) int fd = openat(r->uploads, name, O_RDONLY | O_CLOEXEC);
	struct manifest m = {0};
	char layer[DIGEST_SIZE];

	if (fd < 0)
		return errno == ENOENT
			       ? err_set(e, ERR_NOT_FOUND,
					 "its files have not been uploaded")
			       : err_sys(e, "open its files");
	if (draft_put(r->build.draft, fd, NULL, layer, e) < 0 ||
	    manifest_add_layer(&m, layer, e) < 0)
		return -1;
	return draft_commit_step(r->build.draft, &m, layer, out, e);
}

/* An upload has only what a pattern matches: all of its last plain folder. */
static struct slice before_wildcards(const char *source)
{
	size_t len = strcspn(source, "*?[{");

	if (source[len] == '\0')
		return slice_str(source);
	while (len > 0 && source[len - 1] != '/')
		len--;
	return len > 0 ? slice_of(source, len) : S(".");
}

static const char *from_home(struct run *r, const char *path)
{
	if (path[0] == '/' || r->stage.workdir != NULL)
		return path;
	if (strcmp(r->stage.user, "root") == 0)
		return keep(r, xasprintf("/root/%s", path));
	return keep(r, xasprintf("/home/%s/%s", r->stage.user, path));
}

static void add_flag(struct run *r, struct step *step, const char *name,
		     const char *value)
{
	if (value != NULL)
		variables_set(&step->flags, &r->build.arena, slice_str(name),
			      literal(r, slice_str(value)));
}

static int apply_copy(struct run *r, const struct plan_step *step,
		      struct err *e)
{
	struct step copy = {.keyword = "COPY", .is_list = true};
	const char *owner = optional(step, 2);
	struct template *files;

	if (open_upload(r, step->upload, &files, e) < 0)
		return -1;
	add_flag(r, &copy, "from", build_hold(&r->build, files)->digest);
	add_flag(r, &copy, "chown", owner != NULL ? owner : r->stage.user);
	add_flag(r, &copy, "chmod", optional(step, 3));
	add(r, &copy.list, literal(r, before_wildcards(step->args.items[0])));
	add(r, &copy.list,
	    literal(r, slice_str(from_home(r, step->args.items[1]))));
	return instruction_copy(&r->stage, &copy, e);
}

static int (*const appliers[PLAN_KINDS])(struct run *r,
					 const struct plan_step *step,
					 struct err *e) = {
	[PLAN_COPY] = apply_copy,	[PLAN_ENV] = apply_env,
	[PLAN_RUN] = apply_run,		[PLAN_USER] = apply_user,
	[PLAN_WORKDIR] = apply_workdir,
};

static int begin(struct run *r, const struct plan *p, struct err *e)
{
	struct step *from = arena_alloc(&r->build.arena, 1, sizeof(*from));

	*from = (struct step){.keyword = "FROM",
			      .text = literal(r, slice_str(p->from))};
	r->stage = (struct stage){&r->build, from, .name = ""};
	r->build.stages = &r->stage;
	log_say("FROM %s", p->from);
	if (stage_begin(&r->stage, e) < 0)
		return -1;
	if (p->is_image)
		r->stage.user = r->stage.workdir = NULL;
	return become(r, r->stage.user != NULL ? r->stage.user : USUAL_USER, e);
}

/* Shows now what would fail in every sandbox. What it changes is not kept. */
static int try_start(struct run *r, struct spec *spec, struct err *e)
{
	struct stage before = r->stage;
	const char *argv[START_ARGC + 1];

	log_say("trying the start and ready commands");
	start_command(before.service.start, before.service.ready, argv);
	spec->settings.timeout_ms = START_MS;
	r->options.no_cache = true;
	r->stage.workdir =
		from_home(r, before.workdir != NULL ? before.workdir : ".");
	if (run_as(r, before.user, argv, e) < 0)
		return err_wrap(
			e,
			"the template did not become ready (the build's log says why)");
	r->stage = before;
	return 0;
}

static int finish(struct run *r, const struct plan *p, struct spec *spec,
		  struct template **out, struct err *e)
{
	struct service_terms inherited =
		TAKE_LEAVING(r->stage.service, p->service);
	struct draft *draft = r->build.draft;

	if (p->service.start == NULL && p->service.ready == NULL) {
		r->stage.service.start = inherited.start;
		r->stage.service.ready = inherited.ready;
	} else if (try_start(r, spec, e) < 0) {
		return -1;
	}
	if (stage_commit(&r->stage, p->names.items[0], out, e) < 0)
		return -1;
	for (size_t i = 1; i < p->names.n; i++)
		if (template_tag(draft_home(draft), draft_tenant(draft), *out,
				 p->names.items[i], e) < 0)
			return -1;
	return 0;
}

int plan_build(struct draft *draft, const struct plan *p, struct spec *spec,
	       int uploads, char place[static PLAN_PLACE_SIZE],
	       struct template **out, struct err *e)
{
	static const struct dockerfile syntax = {.escape = '\\'};
	AUTO(policy_freep) struct policy *policy = NULL;
	AUTO(secret_freep)
	struct secret *password =
		p->login_user != NULL ? secret_new(p->login_password) : NULL;
	struct registry_options registry = {pull_web_options(spec),
					    p->login_user, password};
	AUTO(run_fini)
	struct run r = {
		.build = {draft, &r.options, &syntax},
		.options = {spec, &registry},
		.uploads = uploads,
	};

	snprintf(place, PLAN_PLACE_SIZE, "base");
	/* The tenant names the image, so its pull goes only where a step may.
	 */
	if (policy_parse(spec->policy, &policy, e) < 0)
		return -1;
	registry.web.policy = policy;
	if (begin(&r, p, e) < 0)
		return -1;
	for (size_t i = 0; i < p->nsteps; i++) {
		const struct plan_step *step = &p->steps[i];

		snprintf(place, PLAN_PLACE_SIZE, "%zu", i + 1);
		log_say("step %zu/%zu: %s %.*s", i + 1, p->nsteps,
			plan_kind_names[step->kind], SHOWN_LEN,
			step->args.items[0]);
		r.options.no_cache |= step->force;
		if (appliers[step->kind](&r, step, e) < 0)
			return -1;
	}
	snprintf(place, PLAN_PLACE_SIZE, "finalize");
	return finish(&r, p, spec, out, e);
}
