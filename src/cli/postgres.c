/* airlock postgres add and rm */
#include <sys/prctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "cli/commands.h"
#include "command/databases.h"
#include "command/prompt.h"
#include "command/settings_options.h"
#include "policy/preset.h"
#include "sandbox/vault.h"

#define KEY_FILE_OPTION                                                        \
	{                                                                      \
		"master-key-file", "FILE", "The key that seals the secrets"    \
	}

static int ask_vault(const struct settings *s, uint8_t type,
		     const struct buf *fields, struct err *e)
{
	struct vault_access access = {s->home.path, s->master_key_file,
				      VAULT_TENANT_DEFAULT};

	REQUIRE(!fields->bad);
	return vault_wait(&access, type, buf_slice(fields), NULL, e);
}

/* What is wrong with the operands, which are not quoted: one may be the URL. */
static const char *fault_of_name(const struct cli_args *args)
{
	const char *name = args->operands.items[0], *preset;

	if (args->operands.count > 1 || strchr(name, ':') != NULL)
		return "the URL never goes on the command line, where other processes and your shell's history see it; give a NAME, and pipe the URL in or type it at the prompt";
	if (!database_name_is_valid(name))
		return "NAME is a short word of a-z, 0-9 and inner hyphens, such as db";
	for (size_t i = 0; (preset = policy_preset_name(i)) != NULL; i++)
		if (strcmp(name, preset) == 0)
			break;
	if (preset != NULL || strcmp(name, PRESET_PACKAGES) == 0)
		return "a preset has that name; choose another";
	return NULL;
}

/* -1 if --tls is none of them. */
static int tls_of(const char *word)
{
	for (int i = 0; postgres_tls_names[i] != NULL; i++)
		if (strcmp(word, postgres_tls_names[i]) == 0)
			return i;
	return -1;
}

static int read_url(struct database *db, struct buf *password, struct err *e)
{
	AUTO(buf_fini) struct buf url = buf_new_wiped(DATABASE_URL_MAX);

	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return err_sys(e, "turn off core dumps");
	if ((isatty(STDIN_FILENO)
		     ? prompt_hidden("Connection URL (hidden): ", &url, e)
		     : fd_read_all(STDIN_FILENO, &url, e)) < 0)
		return err_wrap(e, "read the URL");
	if (database_url_parse(slice_trim(buf_slice(&url)), db, password, e) <
	    0)
		return -1;
	if (buf_len(password) == 0)
		return err_set(e, ERR_INVALID, "the URL has no password");
	return 0;
}

static bool is_name(const char *text, struct host *out)
{
	struct err e;

	return host_parse(slice_str(text), out, &e) == 0 && !out->is_addr;
}

/*
 * A rule needs a name, and localhost is the sandbox's own. So such a host is
 * what we dial, and a sandbox knows it by --host or by a name that we make up.
 */
static int name_host(struct database *db, const char *name, const char *given,
		     struct err *e)
{
	AUTO(freep) char *made_up = xasprintf("%s.postgres.internal", name);
	struct host host;

	if (given != NULL || !is_name(db->host, &host)) {
		if (given == NULL && db->terms.tls == POSTGRES_TLS_VERIFY)
			return err_set(
				e, ERR_INVALID,
				"the URL's host is no name that a certificate could be checked for; give that name with --host, or do without: --tls unverified, or --tls none");
		if (!is_name(given != NULL ? given : made_up, &host))
			return err_set(
				e, ERR_INVALID,
				"--host takes one name, such as db.example.com");
		if (db->address[0] == '\0')
			memcpy(db->address, db->host, sizeof(db->address));
	}
	memcpy(db->host, host.text, sizeof(db->host));
	return 0;
}

static int describe(const char *name, const struct database *db, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(DATABASE_URL_MAX);

	if (db->has_other_parameters)
		log_say("warning: of the URL's parameters, only sslmode and those that say who and where are used");
	if (db->terms.tls != POSTGRES_TLS_VERIFY)
		log_say("warning: the way to this server is %s",
			db->terms.tls == POSTGRES_TLS_NONE
				? "not encrypted"
				: "encrypted, but its certificate is not checked");
	buf_printf(&text,
		   "Added %s: the database %s at %s:%u, as %s. Try:\n"
		   "  airlock run --with %s -- psql\n",
		   name, db->terms.database, db->host, db->port, db->terms.user,
		   name);
	return cli_print(&text, e);
}

/* A secret that is bound to this host alone is this database's already. */
static int spare_other_secret(const struct settings *s, const char *name,
			      const struct database *db, struct err *e)
{
	AUTO(buf_fini) struct buf list = buf_new(VAULT_ANSWER_MAX);
	struct vault_access access = {s->home.path, s->master_key_file,
				      VAULT_TENANT_DEFAULT};
	struct vault_listed row;

	if (database_exists(&s->home, name))
		return 0;
	if (vault_wait(&access, VAULT_LIST, S(""), &list, e) < 0)
		return -1;
	for (struct reader r = rd_new(buf_slice(&list));
	     vault_next_listed(&r, &row);)
		if (slice_eq(row.name, slice_str(name)) &&
		    !slice_eq(row.hosts, slice_str(db->host)))
			return err_set(
				e, ERR_DENIED,
				"another secret is called %s; choose another name, or first run: airlock secret rm %s",
				name, name);
	return 0;
}

/* Whatever can be refused is, before anything is stored. */
static int postgres_add(const struct cli_args *args, struct err *e)
{
	AUTO(settings_fini) struct settings settings = {0};
	AUTO(buf_fini) struct buf password = buf_new_wiped(DATABASE_URL_MAX);
	AUTO(buf_fini) struct buf fields = buf_new_wiped(2 * DATABASE_URL_MAX);
	AUTO(policy_freep) struct policy *trial = policy_new();
	const char *name = args->operands.items[0];
	const char *tls = cli_value(args, "tls"), *fault = fault_of_name(args);
	struct database db;

	if (fault != NULL)
		return cli_misuse(args, fault);
	if (tls != NULL && tls_of(tls) < 0)
		return cli_misuse(args, "--tls is verify, unverified or none");
	settings_init(&settings);
	if (settings_from_options(args, &settings, e) < 0 ||
	    read_url(&db, &password, e) < 0)
		return -1;
	if (tls != NULL)
		db.terms.tls = (enum postgres_tls)tls_of(tls);
	if (name_host(&db, name, cli_value(args, "host"), e) < 0 ||
	    database_add_rule(trial, name, &db, e) < 0 ||
	    database_add_settings(&settings, &db, e) < 0 ||
	    spare_other_secret(&settings, name, &db, e) < 0)
		return -1;
	buf_str8(&fields, slice_str(name));
	buf_str8(&fields, S(""));
	buf_str32(&fields, buf_slice(&password));
	REQUIRE(vault_put_host(&fields, slice_str(db.host)));
	if (ask_vault(&settings, VAULT_SET, &fields, e) < 0 ||
	    database_save(&settings.home, name, &db, e) < 0)
		return -1;
	return describe(name, &db, e);
}

static int postgres_rm(const struct cli_args *args, struct err *e)
{
	AUTO(settings_fini) struct settings settings = {0};
	AUTO(buf_fini) struct buf fields = buf_new(KIB);
	const char *name = args->operands.items[0];
	const char *fault = fault_of_name(args);

	if (fault != NULL)
		return cli_misuse(args, fault);
	settings_init(&settings);
	if (settings_from_options(args, &settings, e) < 0 ||
	    database_remove(&settings.home, name, e) < 0)
		return -1;
	buf_str8(&fields, slice_str(name));
	if (ask_vault(&settings, VAULT_REMOVE, &fields, e) < 0 &&
	    e->code != ERR_NOT_FOUND)
		return err_wrap(e, "the secret %s is still there", name);
	return 0;
}

const struct cli_command postgres_add_command = {
	.name = "postgres add",
	.operands = "NAME",
	.summary = "Make a secret and a rule from a connection URL",
	.details =
		"The URL comes from standard input, or from a hidden prompt:\n\n"
		"  printf %s \"$DATABASE_URL\" | airlock postgres add db\n"
		"  airlock run --with db -- psql\n\n"
		"The password becomes the secret NAME, bound to the URL's host. Inside,\n"
		"DATABASE_URL and the PG variables are set, with a stand-in for it.",
	.options =
		(const struct cli_option[]){
			{"tls", "MODE",
			 "verify, unverified or none (default: verify, unless the URL has sslmode=disable)"},
			{"host", "NAME",
			 "The name on the server's certificate, if the URL has an address"},
			KEY_FILE_OPTION,
			{0}},
	.min_operands = 1,
	.max_operands = CLI_UNLIMITED, /* to explain why there is only one */
	.run = postgres_add,
};

const struct cli_command postgres_rm_command = {
	.name = "postgres rm",
	.operands = "NAME",
	.summary = "Remove such a rule and its secret, and end its sessions",
	.options = (const struct cli_option[]){KEY_FILE_OPTION, {0}},
	.min_operands = 1,
	.max_operands = 1,
	.run = postgres_rm,
};
