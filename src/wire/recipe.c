#include "wire/recipe.h"

#include "wire/vault.h"

void recipe_write(const struct recipe *r, struct buf *out)
{
	buf_u8(out, r->by_tenant);
	buf_str8(out, r->login);
	buf_be32(out, r->ttl_s);
	buf_put(out, r->source);
}

int recipe_read(struct slice bytes, struct recipe *out, struct source *source,
		struct err *e)
{
	struct reader r = rd_new(bytes);
	char login[VAULT_NAME_LEN + 1];

	out->by_tenant = rd_u8(&r) != 0;
	out->login = rd_str8(&r);
	out->ttl_s = rd_be32(&r);
	out->source = rd_rest(&r);
	if (r.bad || out->ttl_s > RECIPE_TTL_MAX_S)
		return err_set(e, ERR_INVALID, "the source is malformed");
	if (source_decode(out->source, source, e) < 0)
		return -1;
	if (out->by_tenant && (source_is_local(source) || out->login.len > 0))
		return err_set(
			e, ERR_DENIED,
			"only the operator can name a file, a command or a login");
	if (out->by_tenant ||
	    (!source_needs_login(source) && out->login.len == 0))
		return 0;
	if (!source_needs_login(source))
		return err_set(e, ERR_INVALID, "%s takes no --login",
			       source_kind_name(source->kind));
	if (out->login.len == 0)
		return err_set(
			e, ERR_INVALID,
			"%s needs --login NAME; store that first with: airlock secret set NAME --logins",
			source_kind_name(source->kind));
	return vault_secret_name_parse(out->login, login, e);
}
