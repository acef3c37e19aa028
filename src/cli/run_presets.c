#include "cli/run_presets.h"

#include "base/log.h"
#include "base/mem.h"
#include "command/packages.h"
#include "command/policy_options.h"
#include "policy/preset.h"
#include "runtime/path.h"
#include "sandbox/furnish.h"
#include "sandbox/kept.h"
#include "sandbox/vault.h"

#define LISTING_MAX (16 * MIB)

/* Codex skips its login only for a provider whose key is in a variable. */
#define CODEX_SETTINGS                                                         \
	"model_provider = \"airlock\"\n"                                       \
	"check_for_update_on_startup = false\n"                                \
	"# Its own sandbox cannot start inside this one.\n"                    \
	"sandbox_mode = \"danger-full-access\"\n"                              \
	"[features]\n"                                                         \
	"# It would fetch a catalogue of them at every start.\n"               \
	"plugins = false\n"                                                    \
	"[analytics]\n"                                                        \
	"enabled = false\n"                                                    \
	"[model_providers.airlock]\n"                                          \
	"name = \"OpenAI\"\n"                                                  \
	"base_url = \"https://api.openai.com/v1\"\n"                           \
	"env_key = \"OPENAI_API_KEY\"\n"                                       \
	"wire_api = \"responses\"\n"

static void set_up_claude(struct spec *spec)
{
	/* Updates, telemetry and plugins, which the policy would refuse. */
	furnish_env(spec, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", S("1"));
	furnish_env(spec,
		    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
		    S("1"));
	furnish_env(spec, "DISABLE_INSTALLATION_CHECKS", S("1"));
}

static void set_up_codex(struct spec *spec)
{
	furnish_file(spec, "/etc/codex/config.toml", S(""), S(CODEX_SETTINGS));
}

static const struct agent {
	const char *preset, *command;
	const char *other_secret; /* serves if none has the preset's name */
	void (*set_up)(struct spec *spec);
} agents[] = {
	{"claude-code", "claude", "anthropic", set_up_claude},
	{"codex", "codex", "openai", set_up_codex},
};

struct setup {
	struct spec *spec;
	struct strings presets;	 /* for the policy */
	struct strings writable; /* real paths that the sandbox can change */
	const char *name;	 /* of a kept sandbox, or NULL */
	bool packages, github;
};

static void add_real(struct setup *s, const char *path)
{
	char real[PATH_MAX];

	if (path != NULL && realpath(path, real) != NULL)
		strings_add(&s->writable, &s->spec->arena, slice_str(real));
}

static void list_writable(struct setup *s)
{
	add_real(s, s->spec->workspace.path);
	for (size_t i = 0; i < s->spec->nmounts; i++)
		if (s->spec->mounts[i].writable)
			add_real(s, s->spec->mounts[i].source);
}

/* It may have been an earlier run's workspace, unless the home is in it. */
static void avoid_working_folder(struct setup *s)
{
	const char *home = getenv("HOME");
	char here[PATH_MAX], real[PATH_MAX];

	if (realpath(".", here) != NULL &&
	    path_below(home != NULL && realpath(home, real) != NULL ? real
								    : "/",
		       here) == NULL)
		add_real(s, here);
}

/* If the vault fails, that is for the keeper to say. */
static bool has_secret(const struct spec *spec, const char *name)
{
	const struct settings *s = &spec->settings;
	struct vault_access access = {s->home.path, s->master_key_file,
				      VAULT_TENANT_DEFAULT};
	AUTO(buf_fini) struct buf list = buf_new(LISTING_MAX);
	struct reader r =
		rd_new(spec->lent != NULL ? secret_expose(spec->lent) : S(""));
	struct vault_listed row;
	struct err ignored;

	for (; rd_more(&r); rd_str32(&r))
		if (slice_eq(rd_str8(&r), slice_str(name)))
			return true;
	if (vault_wait(&access, VAULT_LIST, S(""), &list, &ignored) < 0)
		return false;
	for (r = rd_new(buf_slice(&list)); vault_next_listed(&r, &row);)
		if (slice_eq(row.name, slice_str(name)))
			return true;
	return false;
}

static bool is_on_host(const struct setup *s)
{
	const struct settings *settings = &s->spec->settings;
	AUTO(kept_close) struct kept k = {&settings->home, s->name, .fd = -1};
	struct kept_record record;
	struct err ignored;

	if (settings->template != NULL)
		return strcmp(settings->template, TEMPLATE_HOST) == 0;
	return s->name == NULL || kept_open(&k, false, &ignored) < 0 ||
	       kept_read(&k, &record, &ignored) < 0 || record.digest[0] == '\0';
}

/* A mount rules out a microVM, which is not for a preset to decide. */
static bool may_mount(const struct setup *s)
{
	return s->spec->nmounts > 0 || is_on_host(s) ||
	       slice_eq(slice_str(s->spec->settings.runtime), S("namespace"));
}

/* A tool that this machine lacks may still be in the template, or the home. */
static int mount_tool(struct setup *s, const char *command, struct err *e)
{
	AUTO(install_fini) struct install in = {0};

	if (!may_mount(s) || !install_find(s->spec, command, &s->writable, &in))
		return 0;

	struct strings lacking = install_lacks(&in, s->spec);

	for (size_t i = 0; i < lacking.n; i++)
		if (spec_add_mount(s->spec, lacking.items[i], e) < 0)
			return -1;
	furnish_command(s->spec, command, &in);
	return 0;
}

static int add_agent(struct setup *s, const struct agent *a, const char *given,
		     struct err *e)
{
	AUTO(freep)
	char *other = xasprintf("%s:%s", a->preset, a->other_secret);

	if (strcmp(given, a->preset) == 0 && !has_secret(s->spec, a->preset) &&
	    has_secret(s->spec, a->other_secret))
		given = other;
	strings_add(&s->presets, &s->spec->arena, slice_str(given));
	a->set_up(s->spec);
	return mount_tool(s, a->command, e);
}

static int add_preset(struct setup *s, const char *given, struct err *e)
{
	struct slice terms = slice_str(given), name = slice_cut(&terms, ':');

	for (size_t i = 0; i < ARRAY_LEN(agents); i++)
		if (slice_eq(name, slice_str(agents[i].preset)))
			return add_agent(s, &agents[i], given, e);
	s->github |= slice_eq(name, S("github"));
	if (strcmp(given, PRESET_PACKAGES) == 0)
		s->packages = true;
	else
		strings_add(&s->presets, &s->spec->arena, slice_str(given));
	return 0;
}

/* The sandbox has no SSH key, and no way to port 22. */
static int rewrite_remotes(struct spec *spec, struct err *e)
{
	static const char *const remotes[] = {
		"git@github.com:",	     "ssh://git@github.com/",
		"ssh://git@github.com:22/",  "ssh://git@ssh.github.com:443/",
		"git+ssh://git@github.com/",
	};

	for (size_t i = 0; i < ARRAY_LEN(remotes); i++)
		if (furnish_git(spec, "url.https://github.com/.insteadOf",
				remotes[i], e) < 0)
			return -1;
	return 0;
}

/* So that the mounts that install_advise() names are all that it takes. */
static void adopt_command(struct spec *spec)
{
	AUTO(install_fini) struct install in = {0};
	const char *command = spec->argv.items[0];

	if (spec->nmounts > 0 && strpbrk(command, "/\n") == NULL &&
	    strstr(command, "..") == NULL &&
	    install_find(spec, command, &(struct strings){0}, &in) &&
	    install_lacks(&in, spec).n == 0)
		furnish_command(spec, command, &in);
}

static bool uses_secret(const struct policy *p, struct slice name)
{
	const struct binding *b;

	for (size_t i = 0; (b = policy_binding(p, i)) != NULL; i++)
		if (slice_eq(slice_str(b->reference), name))
			return true;
	return false;
}

/* If its name is misspelt, a stored secret may go in its place. */
static void warn_of_idle_secrets(const struct spec *spec,
				 const struct policy *p)
{
	if (spec->lent == NULL)
		return;
	for (struct reader r = rd_new(secret_expose(spec->lent)); rd_more(&r);
	     rd_str32(&r)) {
		struct slice name = rd_str8(&r);

		if (!uses_secret(p, name))
			log_say("warning: --secret: no rule uses \"%.*s\"",
				SLICE_FMT(name));
	}
}

int run_apply_presets(const struct cli_args *args, struct spec *spec,
		      struct buf *policy, struct err *e)
{
	struct cli_list given = cli_values(args, "with");
	AUTO(policy_freep) struct policy *p = NULL;
	struct setup s = {
		spec, .name = spec->resident ? NULL : cli_value(args, "name")};

	if (!spec->resident)
		adopt_command(spec);
	if (given.count > 0)
		list_writable(&s);
	for (size_t i = 0; i < given.count; i++)
		if (add_preset(&s, given.items[i], e) < 0)
			return err_wrap(e, "--with");
	if (policy_load_with(args, cli_value(args, "policy"),
			     (struct cli_list){s.presets.items, s.presets.n},
			     &p, e) < 0 ||
	    (s.github && rewrite_remotes(spec, e) < 0))
		return -1;
	if (s.packages) {
		avoid_working_folder(&s);
		if (packages_add(&s.writable, spec, p, e) < 0)
			return err_wrap(e, "--with " PRESET_PACKAGES);
	}
	warn_of_idle_secrets(spec, p);
	return policy_hand_over(p, policy, e);
}
