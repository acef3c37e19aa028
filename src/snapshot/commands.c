/* airlock snapshot list, verify, export, rm and collect */
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "command/settings_options.h"
#include "snapshot/serve.h"
#include "snapshot/verbs.h"

#define TEXT_MAX (256 * MIB)

struct listed {
	char id[SNAPSHOT_ID_LEN + 1];
	uint64_t written_ns;
};

struct listing {
	struct listed *rows;
	size_t count;
};

static int enter(const struct cli_args *args, struct depot *d, bool unlock,
		 struct err *e)
{
	AUTO(settings_fini) struct settings s = {0};
	const char *tenant = cli_value(args, "tenant");

	settings_init(&s);
	if (settings_from_options(args, &s, e) < 0)
		return -1;

	struct vault_access access = {s.home.path, s.master_key_file,
				      tenant != NULL ? tenant
						     : VAULT_TENANT_DEFAULT};
	return serve_enter(d, &access, unlock, e);
}

static void listing_fini(struct listing *l)
{
	free(l->rows);
}

static int on_listed(void *arg, const struct blob_listed *b,
		     UNUSED struct err *e)
{
	struct listing *l = arg;
	struct listed *row = APPEND(l->rows, l->count);

	snprintf(row->id, sizeof(row->id), "%s", b->name);
	row->written_ns = b->written_ns;
	return 0;
}

static int by_age(const void *left, const void *right)
{
	const struct listed *a = left, *b = right;

	if (a->written_ns != b->written_ns)
		return a->written_ns < b->written_ns ? -1 : 1;
	return strcmp(a->id, b->id);
}

static int list_by_age(struct depot *d, struct listing *out, struct err *e)
{
	if (depot_list(d, on_listed, out, e) < 0)
		return -1;
	if (out->count > 0)
		qsort(out->rows, out->count, sizeof(*out->rows), by_age);
	return 0;
}

static void write_row(struct depot *d, const struct listed *row,
		      struct buf *out)
{
	time_t seconds = (time_t)(row->written_ns / 1000000000);
	struct snapshot_info info;
	char when[32] = "";
	struct tm tm = {0};
	struct err why;

	gmtime_r(&seconds, &tm);
	strftime(when, sizeof(when), "%FT%TZ", &tm);
	if (depot_stat(d, row->id, &info, &why) == 0)
		buf_printf(out, "%-41s  %s  %12ju  %12ju\n", row->id, when,
			   info.size_bytes, info.stored_bytes);
	else if (why.code != ERR_NOT_FOUND)
		buf_printf(out, "%-41s  %s  (unreadable)\n", row->id, when);
}

static int list(const struct cli_args *args, struct err *e)
{
	AUTO(depot_fini) struct depot d = {0};
	AUTO(listing_fini) struct listing all = {0};
	AUTO(buf_fini) struct buf text = buf_new(TEXT_MAX);

	if (enter(args, &d, true, e) < 0 || list_by_age(&d, &all, e) < 0)
		return -1;
	buf_printf(&text, "%-41s  %-20s  %12s  %12s\n", "ID", "SAVED", "SIZE",
		   "STORED");
	for (size_t i = 0; i < all.count; i++)
		write_row(&d, &all.rows[i], &text);
	return cli_print(&text, e);
}

/* One that was only listed may have been removed since, which is no fault. */
static bool verify_one(struct depot *d, const char *id, bool named,
		       struct buf *out)
{
	struct snapshot_info info;
	struct err why;

	if (depot_load(d, id, NULL, -1, &info, &why) == 0) {
		buf_printf(out, "%s is whole\n", id);
		return true;
	}
	if (why.code == ERR_NOT_FOUND && !named)
		return true;
	log_say("%s", why.text);
	return false;
}

static int verify(const struct cli_args *args, struct err *e)
{
	AUTO(depot_fini) struct depot d = {0};
	AUTO(listing_fini) struct listing all = {0};
	AUTO(buf_fini) struct buf text = buf_new(TEXT_MAX);
	bool whole = true;

	if (enter(args, &d, true, e) < 0 ||
	    (args->operands.count == 0 && list_by_age(&d, &all, e) < 0))
		return -1;
	if (args->operands.count == 0 && all.count == 0)
		log_say("tenant %s has no snapshots", d.tenant);
	for (size_t i = 0; i < args->operands.count; i++)
		whole &= verify_one(&d, args->operands.items[i], true, &text);
	for (size_t i = 0; i < all.count; i++)
		whole &= verify_one(&d, all.rows[i].id, false, &text);
	if (cli_print(&text, e) < 0)
		return -1;
	return whole ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int export(const struct cli_args *args, struct err *e)
{
	AUTO(depot_fini) struct depot d = {0};
	const char *path = args->operands.items[1];
	struct snapshot_info info;

	if (enter(args, &d, true, e) < 0)
		return -1;
	if (mkdir(path, 0700) < 0)
		return err_sys(e, "make the folder %s", path);

	AUTO(closep) int folder = open(path, DIR_OPEN);
	if (folder < 0)
		return err_sys(e, "open %s", path);
	if (depot_load(&d, args->operands.items[0], NULL, folder, &info, e) ==
	    0)
		return 0;
	rmdir(path);
	return -1;
}

static int rm(const struct cli_args *args, struct err *e)
{
	AUTO(depot_fini) struct depot d = {0};
	const char *id = args->operands.items[0];
	bool checks = !cli_flag(args, "force");
	struct snapshot_info info;
	uint16_t note = 0;

	if (verb_check_id(id, e) < 0 || enter(args, &d, checks, e) < 0)
		return -1;
	if (checks && depot_load(&d, id, NULL, -1, &info, e) == 0)
		return err_set(
			e, ERR_DENIED,
			"%s is whole, and a sandbox may need it; delete it with airlock sandbox rm-snapshot, or give --force",
			id);
	if (depot_peek(&d, BLOB_MANIFESTS, id, &note, e) < 0 &&
	    e->code == ERR_NOT_FOUND)
		return err_set(e, ERR_NOT_FOUND, "tenant %s has no snapshot %s",
			       d.tenant, id);
	return depot_remove(&d, id, e);
}

static int collect(const struct cli_args *args, struct err *e)
{
	AUTO(depot_fini) struct depot d = {0};
	AUTO(buf_fini) struct buf text = buf_new(KIB);
	struct snapshot_collected result;

	if (enter(args, &d, true, e) < 0 ||
	    depot_collect(&d, true, &result, e) < 0)
		return -1;
	buf_printf(&text, "freed %ju bytes\n", result.freed_bytes);
	if (result.busy > 0)
		buf_printf(&text,
			   "left %ju chunks that are being read or written\n",
			   result.busy);
	return cli_print(&text, e);
}

/* clang-format off */
#define OPTIONS_STORE \
	{"tenant", "NAME", "Whose snapshots (default: default)"}, \
	{"master-key-file", "FILE", "The key that seals the secrets"}
/* clang-format on */

static const struct cli_option options[] = {
	OPTIONS_STORE,
	{0},
};

static const struct cli_option rm_options[] = {
	{"force", NULL, "Even if it is whole"},
	OPTIONS_STORE,
	{0},
};

const struct cli_command snapshot_list_command = {
	.name = "snapshot list",
	.summary = "Show the snapshots in the state folder, oldest first",
	.details =
		"SIZE is the bytes that it holds. STORED is what saving it added to the folder.",
	.options = options,
	.run = list,
};

const struct cli_command snapshot_verify_command = {
	.name = "snapshot verify",
	.operands = "[ID...]",
	.summary = "Read all of these snapshots, or of each, and report damage",
	.options = options,
	.max_operands = CLI_UNLIMITED,
	.run = verify,
};

const struct cli_command snapshot_export_command = {
	.name = "snapshot export",
	.operands = "ID FOLDER",
	.summary = "Decrypt a snapshot's files into a new folder",
	.details =
		"They hold whatever the sandbox had in its memory and on its disk.",
	.options = options,
	.min_operands = 2,
	.max_operands = 2,
	.run = export,
};

const struct cli_command snapshot_rm_command = {
	.name = "snapshot rm",
	.operands = "ID",
	.summary = "Remove a damaged snapshot from the state folder",
	.details =
		"A server is not told. Delete its snapshots with airlock sandbox rm-snapshot.",
	.options = rm_options,
	.min_operands = 1,
	.max_operands = 1,
	.run = rm,
};

const struct cli_command snapshot_collect_command = {
	.name = "snapshot collect",
	.summary = "Delete all stored data that no snapshot uses",
	.details = "A server does this by itself. It is safe while one runs.",
	.options = options,
	.run = collect,
};
