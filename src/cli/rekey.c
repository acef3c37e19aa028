/* airlock secret rotate-key */
#include "cli/commands.h"
#include "sandbox/settings.h"
#include "sandbox/vault.h"
#include "wire/vault.h"

static int report(struct slice answer, bool keep_old, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(KIB);
	struct reader r = rd_new(answer);
	bool resealed = rd_u8(&r);
	uint32_t damaged = rd_be32(&r);

	if (!rd_done(&r))
		return err_set(e, ERR_INVALID,
			       "the vault's answer is malformed");
	buf_str(&text,
		resealed
			? "The secrets are sealed under a new key.\n"
			: "An earlier rotation had sealed the secrets under the new key.\n");
	buf_str(&text,
		keep_old
			? "The old key is still in its file, before the new one.\n"
			: "The old key is gone. Back up the key and the store again.\n");
	if (damaged > 0)
		buf_printf(
			&text,
			"Damaged records, which were left as they were: %u. See airlock secret list.\n",
			damaged);
	return cli_print(&text, e);
}

static int rotate_key(const struct cli_args *args, struct err *e)
{
	AUTO(settings_fini) struct settings s = {0};
	AUTO(buf_fini) struct buf fields = buf_new(VAULT_REQUEST_MAX);
	AUTO(buf_fini) struct buf answer = buf_new(KIB);
	const char *key_file = cli_value(args, "master-key-file");
	bool keep = cli_flag(args, "keep-old"),
	     drop = cli_flag(args, "drop-old");

	settings_init(&s);
	if (keep && drop)
		return cli_misuse(args,
				  "give --keep-old or --drop-old, not both");
	if ((key_file != NULL &&
	     settings_flag(&s, "master-key-file", key_file, e) < 0) ||
	    settings_load(&s, e) < 0)
		return -1;
	if (s.master_key_file != NULL && !keep && !drop)
		return cli_misuse(
			args,
			"another state folder may be sealed under your key file: give --drop-old if none is, or else --keep-old");

	struct vault_access access = {s.home.path, s.master_key_file,
				      VAULT_TENANT_DEFAULT};
	buf_u8(&fields, keep);
	if (vault_wait(&access, VAULT_REKEY, buf_slice(&fields), &answer, e) <
	    0)
		return -1;
	return report(buf_slice(&answer), keep, e);
}

static const struct cli_option options[] = {
	{"keep-old", NULL, "Leave the old key in the file, before the new one"},
	{"drop-old", NULL,
	 "Erase the old key (the default for airlock's own file)"},
	{"master-key-file", "FILE", "The key that seals the secrets"},
	{0},
};

const struct cli_command secret_rotate_key_command = {
	.name = "secret rotate-key",
	.summary = "Seal every tenant's secrets under a new master key",
	.details =
		"The key file is changed in place. If you have added a key as its last line, that\n"
		"one is used. Running sandboxes, snapshots and webhook secrets are unaffected.\n"
		"If it is interrupted, nothing is lost: run it again.\n\n"
		"A backup of the store opens only with the key of its time.",
	.options = options,
	.run = rotate_key,
};
