/* airlock secret: values, sources, and the prefixes granted to tenants */
#include "crypto/secret.h"

#include <inttypes.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "command/prompt.h"
#include "command/settings_options.h"
#include "sandbox/vault.h"
#include "wire/recipe.h"
#include "wire/vault.h"

#define TENANT_OPTION                                                          \
	{                                                                      \
		"tenant", "NAME", "Whose secrets (default: default)"           \
	}
#define LOGINS_OPTION                                                          \
	{                                                                      \
		"logins", NULL,                                                \
			"Among providers' logins, which no policy can use"     \
	}
#define KEY_FILE_OPTION                                                        \
	{                                                                      \
		"master-key-file", "FILE", "The key that seals the secrets"    \
	}

/* Not every command has the option. */
static bool has_logins_flag(const struct cli_args *args)
{
	for (const struct cli_option *o = args->command->options;
	     o->name != NULL; o++)
		if (strcmp(o->name, "logins") == 0)
			return cli_flag(args, o->name);
	return false;
}

static const char *tenant_of(const struct cli_args *args)
{
	const char *tenant = cli_value(args, "tenant");

	if (has_logins_flag(args))
		return VAULT_LOGINS;
	return tenant != NULL ? tenant : VAULT_TENANT_DEFAULT;
}

static int ask_vault(const struct cli_args *args, const struct settings *s,
		     uint8_t type, struct slice fields, struct buf *answer,
		     struct err *e)
{
	struct vault_access access = {s->home.path, s->master_key_file,
				      tenant_of(args)};

	return vault_wait(&access, type, fields, answer, e);
}

static int load_settings(const struct cli_args *args, struct settings *s,
			 struct err *e)
{
	char checked[VAULT_NAME_LEN + 1];

	settings_init(s);
	if (has_logins_flag(args) && cli_value(args, "tenant") != NULL)
		return err_set(
			e, ERR_INVALID,
			"logins are the operator's, and have no --tenant");
	if (vault_name_parse(slice_str(tenant_of(args)), "tenant", checked, e) <
	    0)
		return -1;
	return settings_from_options(args, s, e);
}

static int forbid_core_dumps(struct err *e)
{
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ||
	    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0)
		return err_sys(e, "turn off core dumps");
	return 0;
}

static struct slice without_line_end(struct slice s)
{
	if (slice_ends(s, S("\r\n")))
		return slice_head(s, s.len - 2);
	return slice_ends(s, S("\n")) ? slice_head(s, s.len - 1) : s;
}

static int write_value(const char *name, struct buf *fields, struct err *e)
{
	AUTO(buf_fini) struct buf input = buf_new_wiped(SECRET_LEN_MAX + 2);
	AUTO(freep) char *question = xasprintf("Value of %s (hidden): ", name);
	int result = isatty(STDIN_FILENO)
			     ? prompt_hidden(question, &input, e)
			     : fd_read_all(STDIN_FILENO, &input, e);
	struct slice value = without_line_end(buf_slice(&input));

	if (result < 0 && e->code != ERR_LIMIT)
		return err_wrap(e, "read the value");
	if (result < 0 || value.len > SECRET_LEN_MAX)
		return err_set(e, ERR_LIMIT,
			       "the value is longer than %zu bytes",
			       SECRET_LEN_MAX);
	if (value.len == 0)
		return err_set(
			e, ERR_INVALID,
			"the value is empty; give it on standard input: printf %%s \"$TOKEN\" | airlock secret set %s",
			name);
	buf_str32(fields, value);
	return 0;
}

static int read_document(const char *type, struct buf *source, struct err *e)
{
	AUTO(buf_fini) struct buf input = buf_new_wiped(SOURCE_DOCUMENT_MAX);

	if (isatty(STDIN_FILENO))
		return err_set(
			e, ERR_INVALID,
			"--type reads a JSON document; give it with < FILE");
	if (fd_read_all(STDIN_FILENO, &input, e) < 0)
		return err_wrap(e, "read the document");
	return source_from_document(slice_str(type), buf_slice(&input), source,
				    e);
}

static int write_recipe(const struct cli_args *args, struct buf *fields,
			struct err *e)
{
	AUTO(buf_fini) struct buf source = buf_new_wiped(SOURCE_MAX);
	AUTO(buf_fini) struct buf bytes = buf_new_wiped(SECRET_LEN_MAX);
	const char *from = cli_value(args, "from"),
		   *ttl = cli_value(args, "ttl");
	uint64_t ttl_ms = 0;

	if (ttl != NULL && (units_duration(slice_str(ttl), &ttl_ms, e) < 0 ||
			    ttl_ms < 1000 || ttl_ms / 1000 > RECIPE_TTL_MAX_S))
		return err_set(e, ERR_INVALID,
			       "--ttl takes a time from 1s to 1d");
	if (from != NULL
		    ? source_from_reference(slice_str(from), &source, e) < 0
		    : read_document(cli_value(args, "type"), &source, e) < 0)
		return -1;
	recipe_write(
		&(struct recipe){.login = slice_str(cli_value(args, "login")),
				 .ttl_s = (uint32_t)(ttl_ms / 1000),
				 .source = buf_slice(&source)},
		&bytes);
	if (bytes.bad)
		return err_set(e, ERR_LIMIT,
			       "the source or its login is too long");
	buf_str32(fields, buf_slice(&bytes));
	return 0;
}

static bool has_source(const struct cli_args *args)
{
	return cli_value(args, "from") != NULL ||
	       source_has_type(slice_str(cli_value(args, "type")));
}

static int check_source_options(const struct cli_args *args, struct err *e)
{
	const char *type = cli_value(args, "type");

	if (type != NULL && cli_value(args, "from") != NULL)
		return err_set(e, ERR_INVALID,
			       "give --from or --type, not both");
	if (type != NULL && !source_has_type(slice_str(type)))
		return err_set(e, ERR_INVALID,
			       "--type is oauth2 or github-app");
	if (!has_source(args) && (cli_value(args, "login") != NULL ||
				  cli_value(args, "ttl") != NULL))
		return err_set(
			e, ERR_INVALID,
			"--login and --ttl are for a secret with a source; a login itself is stored with --logins");
	return 0;
}

static int write_hosts(struct cli_list hosts, struct buf *out, struct err *e)
{
	if (hosts.count > VAULT_HOSTS_MAX)
		return err_set(e, ERR_LIMIT,
			       "a secret is bound to at most %d hosts",
			       VAULT_HOSTS_MAX);
	for (size_t i = 0; i < hosts.count; i++)
		if (!vault_put_host(out, slice_str(hosts.items[i])))
			return err_set(
				e, ERR_INVALID,
				"--host takes one exact name, such as api.github.com, or *.NAME: no scheme, port, path or address");
	return 0;
}

/*
 * Writes the name and the id to fields, and the hosts, which come last, apart.
 */
static int read_arguments(const struct cli_args *args, struct buf *fields,
			  struct buf *hosts, struct err *e)
{
	const char *given_id = cli_value(args, "id");
	char name[VAULT_NAME_LEN + 1], id[VAULT_UUID_LEN + 1] = "";

	if (args->operands.count > 1)
		return err_set(
			e, ERR_INVALID,
			"a value never goes on the command line, where other processes and your shell's history see it; pipe it in, or type it at the prompt");
	if (vault_secret_name_parse(slice_str(args->operands.items[0]), name,
				    e) < 0 ||
	    write_hosts(cli_values(args, "host"), hosts, e) < 0)
		return -1;
	if (given_id != NULL && !vault_uuid_parse(slice_str(given_id), id))
		return err_set(
			e, ERR_INVALID,
			"--id takes a UUID, such as 123e4567-e89b-42d3-a456-426614174000");
	buf_str8(fields, slice_str(name));
	buf_str8(fields, slice_str(id));
	return 0;
}

/* Checks the arguments first, so that nobody types a value in vain. */
static int secret_set(const struct cli_args *args, struct err *e)
{
	AUTO(settings_fini) struct settings settings = {0};
	AUTO(buf_fini) struct buf fields = buf_new_wiped(VAULT_REQUEST_MAX);
	AUTO(buf_fini) struct buf hosts = buf_new(VAULT_REQUEST_MAX);

	if (read_arguments(args, &fields, &hosts, e) < 0 ||
	    check_source_options(args, e) < 0)
		return cli_misuse(args, e->text);
	if (load_settings(args, &settings, e) < 0 || forbid_core_dumps(e) < 0)
		return -1;
	if (has_source(args)
		    ? write_recipe(args, &fields, e) < 0
		    : write_value(args->operands.items[0], &fields, e) < 0)
		return -1;
	buf_put(&fields, buf_slice(&hosts));
	return ask_vault(args, &settings,
			 has_source(args) ? VAULT_SET_SOURCE : VAULT_SET,
			 buf_slice(&fields), NULL, e);
}

/* A damaged row may hold any bytes. */
static void write_row(struct buf *out, const struct vault_listed *row,
		      size_t name_width)
{
	text_printable(out, row->name);
	buf_printf(out, "%*s  ", (int)(name_width - row->name.len), "");
	text_printable(out, row->id);
	buf_str(out, "  ");
	if (row->damaged)
		buf_str(out, "(damaged)");
	else
		text_printable(out, row->hosts.len > 0 ? row->hosts
						       : S("(any host)"));
	if (!row->damaged && row->source.len > 0) {
		buf_str(out, "  ");
		text_printable(out, row->source);
	}
	buf_u8(out, '\n');
}

static int secret_list(const struct cli_args *args, struct err *e)
{
	AUTO(settings_fini) struct settings settings = {0};
	AUTO(buf_fini) struct buf answer = buf_new(VAULT_ANSWER_MAX);
	AUTO(buf_fini) struct buf text = buf_new(4 * VAULT_ANSWER_MAX);
	struct vault_listed row;
	size_t width = 0;

	if (load_settings(args, &settings, e) < 0 ||
	    ask_vault(args, &settings, VAULT_LIST, S(""), &answer, e) < 0)
		return -1;

	struct reader r = rd_new(buf_slice(&answer));
	while (vault_next_listed(&r, &row))
		width = MAX(width, row.name.len);
	if (!rd_done(&r))
		return err_set(e, ERR_INVALID, "the vault's list is malformed");
	r = rd_new(buf_slice(&answer));
	while (vault_next_listed(&r, &row))
		write_row(&text, &row, width);
	return cli_print(&text, e);
}

static int secret_rm(const struct cli_args *args, struct err *e)
{
	AUTO(settings_fini) struct settings settings = {0};
	AUTO(buf_fini) struct buf fields = buf_new(KIB);
	char name[VAULT_NAME_LEN + 1];

	if (load_settings(args, &settings, e) < 0 ||
	    vault_name_parse(slice_str(args->operands.items[0]), "secret", name,
			     e) < 0)
		return -1;
	buf_str8(&fields, slice_str(name));
	return ask_vault(args, &settings, VAULT_REMOVE, buf_slice(&fields),
			 NULL, e);
}

static int secret_check(const struct cli_args *args, struct err *e)
{
	AUTO(settings_fini) struct settings settings = {0};
	AUTO(buf_fini) struct buf encoded = buf_new_wiped(MIB);
	AUTO(buf_fini) struct buf fields = buf_new_wiped(VAULT_REQUEST_MAX);
	AUTO(buf_fini) struct buf answer = buf_new(KIB);
	AUTO(buf_fini) struct buf text = buf_new(KIB);
	char name[VAULT_NAME_LEN + 1];

	if (load_settings(args, &settings, e) < 0 ||
	    vault_name_parse(slice_str(args->operands.items[0]), "secret", name,
			     e) < 0)
		return -1;
	settings_encode(&settings, &encoded);
	buf_str8(&fields, slice_str(name));
	buf_str32(&fields, buf_slice(&encoded));
	if (ask_vault(args, &settings, VAULT_CHECK, buf_slice(&fields), &answer,
		      e) < 0)
		return -1;

	struct reader r = rd_new(buf_slice(&answer));
	uint64_t until_s = rd_be64(&r) / 1000, now_s = (uint64_t)time(NULL);

	if (until_s == 0)
		buf_printf(&text, "%s is stored, and has no source\n", name);
	else
		buf_printf(&text,
			   "%s was fetched, and is good for %" PRIu64 " s\n",
			   name, until_s - MIN(until_s, now_s));
	return cli_print(&text, e);
}

static int change_grant(const struct cli_args *args, uint8_t type,
			struct err *e)
{
	AUTO(settings_fini) struct settings settings = {0};
	AUTO(buf_fini) struct buf fields = buf_new(KIB);

	buf_str8(&fields, slice_str(args->operands.items[0]));
	if (type == VAULT_GRANT)
		buf_str8(&fields, slice_str(cli_value(args, "login")));
	if (fields.bad)
		return cli_misuse(args,
				  "a prefix or a login is at most 255 bytes");
	if (load_settings(args, &settings, e) < 0)
		return -1;
	return ask_vault(args, &settings, type, buf_slice(&fields), NULL, e);
}

static int secret_grant(const struct cli_args *args, struct err *e)
{
	return change_grant(args, VAULT_GRANT, e);
}

static int secret_ungrant(const struct cli_args *args, struct err *e)
{
	return change_grant(args, VAULT_UNGRANT, e);
}

static int secret_grants(const struct cli_args *args, struct err *e)
{
	AUTO(settings_fini) struct settings settings = {0};
	AUTO(buf_fini) struct buf answer = buf_new(VAULT_ANSWER_MAX);
	AUTO(buf_fini) struct buf text = buf_new(4 * VAULT_ANSWER_MAX);

	if (load_settings(args, &settings, e) < 0 ||
	    ask_vault(args, &settings, VAULT_GRANTS, S(""), &answer, e) < 0)
		return -1;
	for (struct reader r = rd_new(buf_slice(&answer)); rd_more(&r);) {
		struct slice prefix = rd_str8(&r), login = rd_str8(&r);

		text_printable(&text, prefix);
		buf_str(&text, login.len > 0 ? "  " : "");
		text_printable(&text, login);
		buf_u8(&text, '\n');
	}
	return cli_print(&text, e);
}

static const struct cli_option set_options[] = {
	{"id", "UUID", "A second way for policies to refer to the secret"},
	{"host", "HOST", "Let no policy send the secret anywhere else", true},
	{"from", "SOURCE",
	 "file:PATH, command:LINE, aws-secrets-manager:ARN or hashicorp-vault:URL"},
	{"type", "TYPE",
	 "oauth2 or github-app: read a JSON document, and get tokens by it"},
	{"login", "NAME",
	 "The login for a secret manager, as stored with --logins"},
	{"ttl", "TIME", "The longest that a fetched value is used"},
	LOGINS_OPTION,
	TENANT_OPTION,
	KEY_FILE_OPTION,
	{0},
};

static const struct cli_option other_options[] = {
	LOGINS_OPTION,
	TENANT_OPTION,
	KEY_FILE_OPTION,
	{0},
};

static const struct cli_option check_options[] = {
	OPTIONS_DIAL, LOGINS_OPTION, TENANT_OPTION, KEY_FILE_OPTION, {0},
};

static const struct cli_option grant_options[] = {
	{"login", "NAME",
	 "What reads the secrets there, as stored with --logins"},
	TENANT_OPTION,
	KEY_FILE_OPTION,
	{0},
};

static const struct cli_option tenant_options[] = {
	TENANT_OPTION,
	KEY_FILE_OPTION,
	{0},
};

const struct cli_command secret_set_command = {
	.name = "secret set",
	.operands = "NAME",
	.summary = "Store a secret, or replace its value",
	.details =
		"The value comes from standard input, less one line end, or from a hidden prompt:\n\n"
		"  printf %s \"$TOKEN\" | airlock secret set github\n"
		"  printf %s \"$KEY\" | airlock secret set openai --host api.openai.com\n\n"
		"Or it is fetched when sandboxes need it:\n\n"
		"  airlock secret set github --from 'command:gh auth token'\n"
		"  airlock secret set crm --type oauth2 < client.json\n\n"
		"Replacing a value keeps the id and the hosts, unless new ones are given: --host\n"
		"replaces the whole list, so give it once for each host.\n"
		"Running sandboxes have stopped using the old value when the command returns.",
	.options = set_options,
	.min_operands = 1,
	.max_operands = CLI_UNLIMITED, /* to explain why there is only one */
	.run = secret_set,
};

const struct cli_command secret_list_command = {
	.name = "secret list",
	.summary =
		"Show each secret's name, id, hosts and source, never its value",
	.options = other_options,
	.run = secret_list,
};

const struct cli_command secret_rm_command = {
	.name = "secret rm",
	.operands = "NAME",
	.summary = "Remove a secret, also from running sandboxes",
	.details = "NAME may also be the secret's id.",
	.options = other_options,
	.min_operands = 1,
	.max_operands = 1,
	.run = secret_rm,
};

const struct cli_command secret_check_command = {
	.name = "secret check",
	.operands = "NAME",
	.summary =
		"Fetch a secret from its source now, and say whether that worked",
	.options = check_options,
	.min_operands = 1,
	.max_operands = 1,
	.run = secret_check,
};

const struct cli_command secret_grant_command = {
	.name = "secret grant",
	.operands = "PREFIX",
	.summary = "Let a tenant name sources under a prefix, through the API",
	.details =
		"  airlock secret grant --tenant acme --login vault \\\n"
		"      hashicorp-vault:https://vault.example.com/v1/secret/data/acme\n"
		"  airlock secret grant oauth2:https://login.example.com --tenant acme",
	.options = grant_options,
	.min_operands = 1,
	.max_operands = 1,
	.run = secret_grant,
};

const struct cli_command secret_ungrant_command = {
	.name = "secret ungrant",
	.operands = "PREFIX",
	.summary = "Take a prefix back, also from running sandboxes",
	.options = tenant_options,
	.min_operands = 1,
	.max_operands = 1,
	.run = secret_ungrant,
};

const struct cli_command secret_grants_command = {
	.name = "secret grants",
	.summary = "Show a tenant's prefixes, and their logins",
	.options = tenant_options,
	.run = secret_grants,
};
