/* airlock key create, list, set, revoke and webhook-secret */
#include "base/log.h"
#include "base/text.h"
#include "crypto/crypto.h"
#include "sandbox/vault.h"
#include "server/admin/key.h"
#include "server/admin/operator.h"
#include "server/admin/terms.h"
#include "server/commands.h"
#include "server/placement.h"

static bool is_of_tenant(const struct errand *r, const struct key_row *key)
{
	const char *tenant = cli_value(r->args, "tenant");

	return tenant == NULL || strcmp(tenant, key->tenant) == 0;
}

/* Among keys in use. The operand is never quoted: it may be a key. */
static int find_key(struct errand *r, struct db *db, struct key_row **out,
		    struct err *e)
{
	const char *wanted = r->args->operands.items[0];
	struct key_row *key = NULL;

	*out = NULL;
	if (key_row_list(db, &r->arena, &key, e) < 0)
		return -1;
	for (; key != NULL; key = key->next) {
		if (key->revoked_at != 0 || !is_of_tenant(r, key) ||
		    (strcmp(wanted, key->id) != 0 &&
		     strcmp(wanted, key->name) != 0))
			continue;
		if (*out != NULL)
			return err_set(
				e, ERR_INVALID,
				"several keys have that name, among them %s and %s; give an id from airlock key list",
				(*out)->id, key->id);
		*out = key;
	}
	if (*out == NULL)
		return err_set(
			e, ERR_NOT_FOUND,
			"no key in use has that name or id; see airlock key list");
	return 0;
}

static void warn_of_missing_templates(const struct errand *r,
				      const struct key_row *key)
{
	struct cli_list names = cli_values(r->args, "template");
	struct err e;

	for (size_t i = 0; i < names.count; i++)
		if (!placement_finds(&r->settings, key->tenant, names.items[i],
				     &e) &&
		    !placement_finds(&r->settings, VAULT_TENANT_DEFAULT,
				     names.items[i], &e))
			log_say("warning: %s", e.text);
}

static int store_new_key(struct db *db, void *arg, struct err *e)
{
	struct errand *r = arg;
	char *key = arena_alloc(&r->arena, KEY_SIZE, 1);
	char id[KEY_ID_SIZE], hash[KEY_HASH_SIZE];
	struct key_row row = *(const struct key_row *)r->state;

	warn_of_missing_templates(r, &row);
	key_new(key, id);
	key_hash(slice_str(key), hash);
	row.id = id;
	row.created_at = now_ms();
	buf_str(&r->output, key);
	buf_u8(&r->output, '\n');
	return key_row_insert(db, &row, hash, e);
}

static int key_create(const struct cli_args *args, struct err *e)
{
	AUTO(errand_fini) struct errand r = {0};
	char name[VAULT_NAME_LEN + 1];
	char tenant[VAULT_NAME_LEN + 1] = VAULT_TENANT_DEFAULT;
	struct key_row row = {.tenant = tenant, .name = name};

	crypto_init();
	errand_init(&r, args);
	r.state = &row;
	if (vault_name_parse(slice_str(args->operands.items[0]), "key", name,
			     e) < 0 ||
	    (cli_flag(args, "tenant") &&
	     vault_name_parse(slice_str(cli_value(args, "tenant")), "tenant",
			      tenant, e) < 0))
		return cli_misuse(args, e->text);
	if (strcmp(tenant, VAULT_LOGINS) == 0)
		return cli_misuse(
			args, "tenant " VAULT_LOGINS
			      " holds providers' logins, and can have no key");
	if (terms_from_options(args, &r.arena, &row.terms, e) < 0 ||
	    terms_check(&row.terms, e) < 0)
		return -1;
	return errand_run(&r, true, store_new_key, e);
}

/* For a table, the terms are only named. */
static json_t *describe_terms(const struct key_terms *t, bool whole)
{
	AUTO(buf_fini) struct buf names = buf_new(KIB);
	AUTO(json_freep) json_t *terms = json_object();

	for (size_t i = 0; i < TERMS; i++) {
		if (t->json[i] == NULL)
			continue;
		json_object_set_new(terms, term_names[i],
				    json_stored(t->json[i]));
		buf_printf(&names, "%s%s", buf_len(&names) > 0 ? "," : "",
			   term_names[i]);
	}
	return whole ? TAKE(terms) : json_bytes(buf_slice(&names));
}

static int list_keys(struct db *db, void *arg, struct err *e)
{
	static const char *const columns[] = {
		"id",	      "name",  "tenant", "created_at",
		"revoked_at", "terms", NULL};
	AUTO(json_freep) json_t *rows = json_array();
	struct errand *r = arg;
	struct key_row *key = NULL;

	if (key_row_list(db, &r->arena, &key, e) < 0)
		return -1;
	for (; key != NULL; key = key->next)
		if (is_of_tenant(r, key))
			json_array_append_new(
				rows,
				json_pack("{ss ss ss so so so}", "id", key->id,
					  "name", key->name, "tenant",
					  key->tenant, "created_at",
					  json_time(key->created_at),
					  "revoked_at",
					  json_time(key->revoked_at), "terms",
					  describe_terms(
						  &key->terms,
						  cli_flag(r->args, "json"))));
	errand_list(r, rows, columns);
	return 0;
}

static int key_list(const struct cli_args *args, struct err *e)
{
	AUTO(errand_fini) struct errand r = {0};

	errand_init(&r, args);
	return errand_run(&r, false, list_keys, e);
}

static int unset_terms(struct cli_list names, struct key_terms *t,
		       struct err *e)
{
	for (size_t i = 0; i < names.count; i++) {
		size_t term = 0;

		while (term < TERMS &&
		       strcmp(names.items[i], term_names[term]) != 0)
			term++;
		if (term == TERMS)
			return err_set(
				e, ERR_INVALID,
				"--unset takes template, policy, ceiling, action, webhook-url, defaults-only or all-metrics");
		t->json[term] = NULL;
	}
	return 0;
}

static int change_terms(struct db *db, void *arg, struct err *e)
{
	struct errand *r = arg;
	const struct key_terms *given = r->state;
	struct key_row *key = NULL;

	if (find_key(r, db, &key, e) < 0 ||
	    unset_terms(cli_values(r->args, "unset"), &key->terms, e) < 0)
		return -1;
	for (size_t i = 0; i < TERMS; i++)
		if (given->json[i] != NULL)
			key->terms.json[i] = given->json[i];
	if (terms_check(&key->terms, e) < 0)
		return -1;
	return key_row_update(db, key, e);
}

static int key_set(const struct cli_args *args, struct err *e)
{
	AUTO(errand_fini) struct errand r = {0};
	struct key_terms given;

	errand_init(&r, args);
	r.state = &given;
	if (terms_from_options(args, &r.arena, &given, e) < 0)
		return -1;
	return errand_run(&r, true, change_terms, e);
}

static int mark_revoked(struct db *db, void *arg, struct err *e)
{
	struct key_row *key = NULL;

	if (find_key(arg, db, &key, e) < 0)
		return -1;
	key->revoked_at = now_ms();
	return key_row_update(db, key, e);
}

static int key_revoke(const struct cli_args *args, struct err *e)
{
	AUTO(errand_fini) struct errand r = {0};

	errand_init(&r, args);
	return errand_run(&r, true, mark_revoked, e);
}

static int derive_webhook_secret(struct db *db, void *arg, struct err *e)
{
	AUTO(buf_fini) struct buf secret = buf_new_wiped(KIB);
	AUTO(buf_fini) struct buf fields = buf_new(KIB);
	struct key_row keyless = {.tenant = VAULT_TENANT_DEFAULT};
	struct key_row *key = &keyless;
	struct errand *r = arg;

	if (r->args->operands.count > 0 && find_key(r, db, &key, e) < 0)
		return -1;

	struct vault_access access = {r->settings.home.path,
				      r->settings.master_key_file, key->tenant};

	buf_str8(&fields, slice_str(key->id));
	if (vault_wait(&access, VAULT_WEBHOOK_SECRET, buf_slice(&fields),
		       &secret, e) < 0)
		return -1;
	buf_str(&r->output, "whsec_");
	text_base64(&r->output, buf_slice(&secret));
	buf_u8(&r->output, '\n');
	return 0;
}

static int key_webhook_secret(const struct cli_args *args, struct err *e)
{
	AUTO(errand_fini) struct errand r = {0};
	const char *key_file = cli_value(args, "master-key-file");

	errand_init(&r, args);
	if (args->operands.count == 0 && !cli_flag(args, "no-auth"))
		return cli_misuse(args, "give a key's NAME, or --no-auth");
	if (key_file != NULL &&
	    settings_flag(&r.settings, "master-key-file", key_file, e) < 0)
		return -1;
	return errand_run(&r, false, derive_webhook_secret, e);
}

#define OPTION_AMONG                                                           \
	{                                                                      \
		"tenant", "NAME", "Consider only this tenant's keys"           \
	}

static const struct cli_option create_options[] = {
	{"tenant", "NAME", "The tenant that it acts for (default: default)"},
	OPTIONS_TERMS,
	{0},
};

const struct cli_command key_create_command = {
	.name = "key create",
	.operands = "NAME",
	.summary = "Make an API key and print it, this once",
	.details =
		"Send it as `Authorization: Bearer KEY`. Only its hash is stored.\n\n"
		"  airlock key create backend\n"
		"  airlock key create billing --tenant acme --with stripe --action get_customer\n\n"
		"A template, policy, action or webhook URL is both a default and a ceiling.",
	.options = create_options,
	.min_operands = 1,
	.max_operands = 1,
	.run = key_create,
};

static const struct cli_option list_options[] = {
	OPTION_AMONG,
	{"json", NULL, "One object a line, with the terms in full"},
	{0},
};

const struct cli_command key_list_command = {
	.name = "key list",
	.summary = "Show each key's id, name, tenant and terms, never the key",
	.options = list_options,
	.run = key_list,
};

static const struct cli_option set_options[] = {
	OPTION_AMONG,
	OPTIONS_TERMS,
	{"unset", "TERM", "Take away a term, named as its option is",
	 .repeatable = true},
	{0},
};

const struct cli_command key_set_command = {
	.name = "key set",
	.operands = "NAME",
	.summary = "Change a key's defaults and ceiling",
	.details =
		"NAME may also be the key's id. Each term that is given is replaced whole, and\n"
		"the others stay. Sandboxes that exist keep what they have.",
	.options = set_options,
	.min_operands = 1,
	.max_operands = 1,
	.run = key_set,
};

static const struct cli_option revoke_options[] = {
	OPTION_AMONG,
	{0},
};

const struct cli_command key_revoke_command = {
	.name = "key revoke",
	.operands = "NAME",
	.summary = "Refuse a key from its next request on",
	.details = "NAME may also be the key's id. Its sandboxes run on.",
	.options = revoke_options,
	.min_operands = 1,
	.max_operands = 1,
	.run = key_revoke,
};

static const struct cli_option webhook_options[] = {
	OPTION_AMONG,
	{"no-auth", NULL, "With no NAME: the one of a server that has no keys"},
	{"master-key-file", "FILE", "The key that seals the secrets"},
	{0},
};

const struct cli_command key_webhook_secret_command = {
	.name = "key webhook-secret",
	.operands = "NAME",
	.summary = "Print the secret that signs a key's webhooks",
	.options = webhook_options,
	.max_operands = 1,
	.run = key_webhook_secret,
};
