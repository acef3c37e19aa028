#include "vault/prefix.h"

#include "base/mem.h"

#define PREFIX_LEN 255

static char *holder_of(const char *tenant)
{
	return xasprintf("prefixes of %s", tenant);
}

/*
 * A prefix must be the start of some source, and must settle the server: else a
 * tenant could have the login sent to one of its own.
 */
static int check_prefix(struct slice prefix, bool *needs_login, struct err *e)
{
	AUTO(buf_fini) struct buf source = buf_new(SOURCE_MAX);
	AUTO(buf_fini) struct buf example = buf_new(PREFIX_LEN + 1);
	struct slice target = prefix, kind = slice_cut(&target, ':');
	struct source decoded;
	struct url url;

	if (slice_has(prefix, '#') || slice_has(prefix, '?'))
		return err_set(e, ERR_INVALID, "a prefix has no # and no ?");
	*needs_login = !source_has_type(kind);
	if (!*needs_login) {
		if (url_parse(target, "the prefix's URL", &url, e) < 0)
			return -1;
		if (!url.tls || slice_ends(url.authority, S(":")))
			return err_set(
				e, ERR_INVALID,
				"the prefix's URL must start with https://HOST");
		return 0;
	}
	buf_put(&example, prefix);
	if (slice_ends(prefix, S("/")) || slice_ends(prefix, S(":")))
		buf_u8(&example, 'x');
	if (source_from_reference(buf_slice(&example), &source, e) < 0 ||
	    source_decode(buf_slice(&source), &decoded, e) < 0)
		return err_wrap(e, "the prefix");
	if (source_is_local(&decoded))
		return err_set(
			e, ERR_DENIED,
			"files and commands cannot be granted to a tenant");
	return 0;
}

static int find_login(struct safe *s, const char *name, struct entry *out,
		      struct err *e)
{
	if (safe_get(s, VAULT_LOGINS, name, out, e) < 0)
		return -1;
	if (out->value == NULL)
		return err_set(
			e, ERR_INVALID,
			"the login %s is %s; set it with: airlock secret set %s --logins",
			name, out->row == NULL ? "not set" : "damaged", name);
	return 0;
}

int prefix_grant(struct safe *s, const char *tenant, struct reader *fields,
		 struct err *e)
{
	AUTO(freep) char *holder = holder_of(tenant);
	AUTO(entry_fini) struct entry found = {0};
	struct slice text = rd_str8(fields), sealed = fields->rest;
	struct slice given = rd_str8(fields);
	char prefix[PREFIX_LEN + 1], login[VAULT_NAME_LEN + 1];
	bool needs_login = false;

	if (!rd_done(fields) || !slice_to_str(text, prefix, sizeof(prefix)))
		return err_set(e, ERR_INVALID, "malformed request");
	if (check_prefix(text, &needs_login, e) < 0)
		return -1;
	if (needs_login != (given.len > 0))
		return err_set(e, ERR_INVALID, "such a prefix %s --login",
			       needs_login ? "needs" : "takes no");
	if (needs_login && (vault_secret_name_parse(given, login, e) < 0 ||
			    find_login(s, login, &found, e) < 0))
		return -1;
	return safe_put(s, holder, (struct secret_row){prefix, prefix, ""},
			sealed, e);
}

int prefix_ungrant(struct safe *s, const char *tenant, struct reader *fields,
		   struct err *e)
{
	AUTO(freep) char *holder = holder_of(tenant);
	AUTO(entry_fini) struct entry found = {0};
	char prefix[PREFIX_LEN + 1];

	if (!slice_to_str(rd_str8(fields), prefix, sizeof(prefix)) ||
	    !rd_done(fields))
		return err_set(e, ERR_INVALID, "malformed request");
	if (safe_get(s, holder, prefix, &found, e) < 0)
		return -1;
	if (found.row == NULL)
		return err_set(
			e, ERR_NOT_FOUND,
			"tenant %s has no such prefix; see airlock secret grants",
			tenant);
	return s->store->ops->secret_delete(s->store, holder, prefix, e);
}

/* A damaged row grants nothing, and is left out. */
int prefix_list(struct safe *s, const char *tenant, struct buf *out,
		struct err *e)
{
	AUTO(freep) char *holder = holder_of(tenant);
	AUTO(arena_fini) struct arena arena = {0};
	struct secret_row *row = NULL;

	if (s->store->ops->secret_list(s->store, holder, &arena, &row, e) < 0)
		return -1;
	for (; row != NULL; row = row->next) {
		AUTO(secret_freep)
		struct secret *login = safe_unseal(s, holder, row);

		if (login == NULL)
			continue;
		buf_str8(out, slice_str(row->name));
		buf_put(out, secret_expose(login));
	}
	if (out->bad)
		return err_set(e, ERR_LIMIT, "too many prefixes to list");
	return 0;
}

int prefix_admit(struct safe *s, const char *tenant, struct slice recipe,
		 struct admitted *out, struct err *e)
{
	AUTO(buf_fini) struct buf list = buf_new(VAULT_ANSWER_MAX);

	if (recipe_read(recipe, &out->recipe, &out->source, e) < 0)
		return -1;

	bool granted = !out->recipe.by_tenant;
	struct slice login = out->recipe.login;

	if (!granted && prefix_list(s, tenant, &list, e) < 0)
		return -1;
	/* They are sorted, so the longest that covers it comes last. */
	for (struct reader r = rd_new(buf_slice(&list)); rd_more(&r);) {
		struct slice prefix = rd_str8(&r), its_login = rd_str8(&r);

		if (source_is_under(&out->source, prefix)) {
			granted = true;
			login = its_login;
		}
	}
	if (!granted || !slice_to_str(login, out->login, sizeof(out->login)))
		return err_set(
			e, ERR_DENIED,
			"the source is under no prefix that tenant %s has been granted; the operator can run airlock secret grant",
			tenant);
	return 0;
}

int prefix_login(struct safe *s, const struct admitted *a, struct entry *out,
		 struct err *e)
{
	struct endpoint server = source_server(&a->source);

	if (find_login(s, a->login, out, e) < 0)
		return -1;
	if (!row_may_go_to(out->row, &server.host))
		return err_set(e, ERR_DENIED, "the login %s is not bound to %s",
			       a->login, server.host.text);
	return 0;
}
