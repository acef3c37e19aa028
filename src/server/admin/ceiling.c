/* Giving a sandbox its key's defaults, and holding it to the key's ceiling. */
#include "server/admin/ceiling.h"

#include "image/template.h"
#include "server/admin/names.h"
#include "server/admin/profiles.h"
#include "server/admin/quota.h"
#include "server/admin/terms.h"
#include "server/placement.h"
#include "wire/vault.h"

const char *principal_default(const struct principal *p, enum key_term term)
{
	return p->terms != NULL ? p->terms->json[term] : NULL;
}

const char *principal_ceiling(const struct principal *p, enum key_term term)
{
	if (principal_default(p, TERM_DEFAULTS_ONLY) != NULL)
		return NULL;
	if (term == TERM_POLICY && principal_default(p, TERM_CEILING) != NULL)
		term = TERM_CEILING;
	/* A webhook is a way out too, which no policy governs. */
	if (term == TERM_WEBHOOK_URL && principal_default(p, term) == NULL &&
	    (principal_default(p, TERM_POLICY) != NULL ||
	     principal_default(p, TERM_CEILING) != NULL))
		return "null";
	return principal_default(p, term);
}

static bool lists_template(const char *json, const char *template)
{
	AUTO(json_freep) json_t *names = json_stored(json);

	for (size_t i = 0; i < json_array_size(names); i++)
		if (slice_eq(template_name_short(
				     json_slice(json_array_get(names, i))),
			     template_name_short(slice_str(template))))
			return true;
	return false;
}

static bool is_url(const char *json, const char *url)
{
	AUTO(json_freep) json_t *term = json_stored(json);

	return json != NULL && slice_eq(json_slice(term), slice_str(url));
}

/* Each of these says in *e how the sandbox exceeds a term that is set. */
static int check_template(const char *term, const struct sandbox_row *row,
			  struct err *e)
{
	if (lists_template(term, row->template))
		return 0;
	return err_set(e, ERR_DENIED, "the template must be one of %.500s",
		       term);
}

static int check_policy(const char *term, const struct sandbox_row *row,
			struct err *e)
{
	if (terms_policy_within(row->effective_policy != NULL
					? row->effective_policy
					: row->policy,
				term, e) == 0)
		return 0;
	if (row->profiles != NULL)
		err_prefix(e, "with egress profiles %.200s", row->profiles);
	return -1;
}

static int check_actions(const char *term, const struct sandbox_row *row,
			 struct err *e)
{
	AUTO(json_freep) json_t *allowed = json_stored(term);
	AUTO(json_freep) json_t *asked = json_stored(row->actions);

	for (size_t i = 0; i < json_array_size(asked); i++) {
		struct slice name = json_slice(json_array_get(asked, i));

		if (!names_have(allowed, name))
			return err_set(e, ERR_DENIED,
				       "action %.*s is not among %.500s",
				       SLICE_FMT(name), term);
	}
	return 0;
}

/* Under "null" no URL passes. The operator's is not quoted, as it may hold a
 * token. */
static int check_webhook(const char *term, const struct sandbox_row *row,
			 struct err *e)
{
	if (row->webhook_url == NULL || is_url(term, row->webhook_url))
		return 0;
	return err_set(
		e, ERR_DENIED,
		"only the operator may name its webhook URL, with `airlock key set --webhook-url`; name none");
}

static const struct bound {
	enum key_term term;
	const char *field;
	int (*check)(const char *term, const struct sandbox_row *row,
		     struct err *e);
} bounds[] = {
	{TERM_POLICY, "network_policy", check_policy},
	{TERM_TEMPLATE, "template", check_template},
	{TERM_ACTION, "actions", check_actions},
	{TERM_WEBHOOK_URL, "webhook_url", check_webhook},
};

bool principal_has_ceiling(const struct principal *p)
{
	for (size_t i = 0; i < ARRAY_LEN(bounds); i++)
		if (principal_ceiling(p, bounds[i].term) != NULL)
			return true;
	return false;
}

static int hold_to(struct call *c, const struct bound *b,
		   const struct sandbox_row *row, const char *whose)
{
	const char *term = principal_ceiling(&c->principal, b->term);

	if (term == NULL || b->check(term, row, &c->error) == 0)
		return 0;
	if (c->error.code != ERR_DENIED)
		return call_failed(c);
	return call_fail_field(c, API_FORBIDDEN, b->field,
			       "%s%s exceeds this key's ceiling: %s", whose,
			       b->field, c->error.text);
}

static int hold_to_all(struct call *c, const struct sandbox_row *row,
		       const char *whose)
{
	for (size_t i = 0; i < ARRAY_LEN(bounds); i++)
		if (hold_to(c, &bounds[i], row, whose) < 0)
			return -1;
	return 0;
}

/* One that the operator names is the tenant's if it has it, or else theirs. */
static void choose_template(struct call *c, struct sandbox_row *row)
{
	const char *term = principal_default(&c->principal, TERM_TEMPLATE);
	AUTO(json_freep) json_t *names = json_stored(term);
	AUTO(template_freep) struct template *own = NULL;
	struct err why;

	if (term != NULL && row->template == NULL)
		row->template = arena_str(&c->arena,
					  json_slice(json_array_get(names, 0)));
	if (lists_template(term, row->template) &&
	    template_open(&c->server->settings->home, c->principal.tenant,
			  row->template, &own, &why) < 0 &&
	    why.code == ERR_NOT_FOUND)
		row->template_tenant = VAULT_TENANT_DEFAULT;
}

static void choose_actions(struct call *c, struct sandbox_row *row)
{
	const char *term = principal_default(&c->principal, TERM_WEBHOOK_URL);
	AUTO(json_freep) json_t *url = json_stored(term);

	if (row->actions == NULL)
		row->actions = principal_default(&c->principal, TERM_ACTION);
	if (term != NULL && row->webhook_url == NULL)
		row->webhook_url = arena_str(&c->arena, json_slice(url));
	row->webhook_trusted = is_url(term, row->webhook_url);
}

static int choose_policy(struct call *c, struct sandbox_row *row)
{
	if (row->policy == NULL)
		row->policy = principal_default(&c->principal, TERM_POLICY);
	return profiles_apply(c, row);
}

int principal_admit(struct call *c, struct sandbox_row *row)
{
	choose_template(c, row);
	choose_actions(c, row);
	if (profiles_choose(c, row) < 0 || choose_policy(c, row) < 0 ||
	    hold_to_all(c, row, "") < 0)
		return -1;
	return quota_admit(c, row);
}

int principal_admit_policy(struct call *c, struct sandbox_row *row)
{
	if (choose_policy(c, row) < 0)
		return -1;
	return hold_to(c, &bounds[0], row, "");
}

int principal_may_use(struct call *c, const struct sandbox_row *row)
{
	return hold_to_all(c, row, "this sandbox's ");
}
