/* airlock-inventory: `airlock inventory`, and the search before a run. */
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "command/settings_options.h"
#include "inventory/listing.h"
#include "inventory/screen.h"
#include "inventory/stock.h"
#include "inventory/survey.h"
#include "wire/screen.h"

#define OUTPUT_MAX (64 * MIB)

static int find_folder(const struct cli_args *args, char out[static PATH_MAX],
		       struct err *e)
{
	const char *given =
		args->operands.count > 0 ? args->operands.items[0] : ".";
	struct stat st;

	if (realpath(given, out) == NULL || stat(out, &st) < 0)
		return err_sys(e, "%s", given);
	if (!S_ISDIR(st.st_mode))
		return err_set(e, ERR_INVALID, "%s is not a folder", given);
	return 0;
}

/* What was stored before a failure is reported too. */
static int import(struct stock *stock, struct findings *found,
		  struct cli_list choices, struct err *e)
{
	AUTO(buf_fini) struct buf report = buf_new(OUTPUT_MAX);
	int result = stock_import(stock, found, choices, &report, e);
	struct err ignored;

	if (result == 0 && buf_len(&report) == 0)
		return err_set(e, ERR_NOT_FOUND, "there is nothing to import");
	if (cli_print(&report, result < 0 ? &ignored : e) < 0)
		return -1;
	return result;
}

static int inventory(const struct cli_args *args, struct err *e)
{
	AUTO(settings_fini) struct settings settings = {0};
	AUTO(findings_fini) struct findings found = {0};
	AUTO(stock_fini) struct stock stock = {0};
	AUTO(buf_fini) struct buf text = buf_new(OUTPUT_MAX);
	AUTO(closep) int lock = -1;
	struct cli_list choices = cli_values(args, "import");
	char folder[PATH_MAX];

	settings_init(&settings);
	if (choices.count > 0 && cli_flag(args, "json"))
		return cli_misuse(args, "give --import or --json, not both");
	if (find_folder(args, folder, e) < 0 ||
	    settings_from_options(args, &settings, e) < 0)
		return -1;
	stock.home = settings.home.fd;
	stock.folder = folder;
	stock.vault = (struct vault_access){settings.home.path,
					    settings.master_key_file,
					    VAULT_TENANT_DEFAULT};
	if (choices.count > 0)
		lock = imports_lock(stock.home, e);
	/* First, so that a vault is not started by a process with values. */
	if ((choices.count > 0 && lock < 0) || stock_load(&stock, e) < 0)
		return -1;
	survey(folder, settings.home.path, &found);
	stock_name(&stock, &found);
	if (choices.count > 0)
		return import(&stock, &found, choices, e);
	if (cli_flag(args, "json"))
		listing_json(&found, folder, &text);
	else
		listing_text(&found, folder, &text);
	return cli_print(&text, e);
}

static const struct cli_option options[] = {
	{"import", "NAME[=NEW]",
	 "Copy this secret or key into the vault, perhaps under another name; or all",
	 .repeatable = true},
	{"json", NULL, "One JSON object a line"},
	{"master-key-file", "FILE", "The key that seals the secrets"},
	{0},
};

static const struct cli_command inventory_command = {
	.name = "inventory",
	.operands = "[DIR]",
	.summary = "List the secrets that an agent started here could read",
	.details =
		"It searches DIR (by default the working folder), the environment, and the usual\n"
		"files in your home. It prints no value, and changes none of those files. In a\n"
		"workspace, an imported secret is replaced by its stand-in.\n"
		"\n"
		"Examples:\n"
		"  airlock inventory\n"
		"  airlock inventory --import OPENAI_API_KEY --import CRM_TOKEN=crm",
	.options = options,
	.max_operands = 1,
	.run = inventory,
};

int main(int argc, char **argv)
{
	static const struct cli_command *const commands[] = {
		&inventory_command};
	struct err e;

	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		err_fill_sys(&e, "turn off core dumps");
	else if (argc < 2 || strcmp(argv[1], SCREEN_FLAG) != 0)
		return cli_main(commands, ARRAY_LEN(commands), argc, argv);
	else if (screen(argv + 2, &e) == 0)
		return EXIT_SUCCESS;
	log_say("%s", e.text);
	return EXIT_FAILURE;
}
