/* airlock secret set, list and rm */
#include "crypto/secret.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/commands.h"
#include "command/prompt.h"
#include "sandbox/settings.h"
#include "sandbox/vault.h"
#include "wire/vault.h"

#define TENANT_OPTION                                                          \
	{                                                                      \
		"tenant", "NAME", "Whose secrets (default: default)"           \
	}
#define KEY_FILE_OPTION                                                        \
	{                                                                      \
		"master-key-file", "FILE", "The key that seals the secrets"    \
	}

static int ask_vault(const struct cli_args *args, const struct settings *s,
		     uint8_t type, struct slice fields, struct buf *answer,
		     struct err *e)
{
	const char *tenant = cli_value(args, "tenant");
	struct vault_access access = {s->home.path, s->master_key_file,
				      tenant != NULL ? tenant
						     : VAULT_TENANT_DEFAULT};

	return vault_wait(&access, type, fields, answer, e);
}

static int load_settings(const struct cli_args *args, struct settings *s,
			 struct err *e)
{
	const char *key_file = cli_value(args, "master-key-file");
	const char *tenant = cli_value(args, "tenant");
	char checked[VAULT_NAME_LEN + 1];

	settings_init(s);
	if (tenant != NULL &&
	    vault_name_parse(slice_str(tenant), "tenant", checked, e) < 0)
		return -1;
	if (key_file != NULL &&
	    settings_flag(s, "master-key-file", key_file, e) < 0)
		return -1;
	return settings_load(s, e);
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

	if (read_arguments(args, &fields, &hosts, e) < 0)
		return cli_misuse(args, e->text);
	if (load_settings(args, &settings, e) < 0 || forbid_core_dumps(e) < 0 ||
	    write_value(args->operands.items[0], &fields, e) < 0)
		return -1;
	buf_put(&fields, buf_slice(&hosts));
	return ask_vault(args, &settings, VAULT_SET, buf_slice(&fields), NULL,
			 e);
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

static const struct cli_option set_options[] = {
	{"id", "UUID", "A second way for policies to refer to the secret"},
	{"host", "HOST", "Let no policy send the secret anywhere else", true},
	TENANT_OPTION,
	KEY_FILE_OPTION,
	{0},
};

static const struct cli_option other_options[] = {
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
	.summary = "Show each secret's name, id and hosts, never its value",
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
