#include "vault/grant.h"

#include "base/mem.h"
#include "policy/kind_aws.h"
#include "vault/prefix.h"

/* An error's text explains this much in full, and only names the rest. */
#define EXPLAINED_MAX 512
/* Leaves room in an error for what callers put in front. */
#define REMEDY_MAX 704

static void collect_references(struct grant *g)
{
	const struct binding *b = NULL;

	for (size_t i = 0; (b = policy_binding(g->policy, i)) != NULL; i++) {
		size_t seen = 0;

		while (seen < g->nreferences &&
		       strcmp(g->references[seen], b->reference) != 0)
			seen++;
		if (seen < g->nreferences)
			continue;
		REQUIRE(g->nreferences < ARRAY_LEN(g->references));
		g->references[g->nreferences++] = b->reference;
	}
}

int grant_new(struct safe *safe, const char *tenant, const char *sandbox,
	      struct slice policy, struct grant **out, struct err *e)
{
	AUTO(grant_freep) struct grant *g = NEW(struct grant);

	if (strcmp(tenant, VAULT_LOGINS) == 0)
		return err_set(
			e, ERR_DENIED,
			"tenant " VAULT_LOGINS
			" holds providers' logins, and can have no sandbox");
	g->safe = safe;
	REQUIRE(slice_to_str(slice_str(tenant), g->tenant, sizeof(g->tenant)));
	if (policy_parse(policy, &g->policy, e) < 0)
		return err_wrap(e, "policy");
	if (ca_derive(safe->ca_seed, tenant, sandbox, &g->ca, e) < 0)
		return -1;
	collect_references(g);
	*out = TAKE(g);
	return 0;
}

int grant_read_rest(struct grant *g, struct reader *fields, struct err *e)
{
	if (rd_more(fields))
		g->settings = arena_copy(&g->arena, rd_str32(fields));
	g->lent = arena_copy(&g->arena, fields->rest);
	while (rd_more(fields)) {
		struct slice name = rd_str8(fields), value = rd_str32(fields);
		char checked[VAULT_NAME_LEN + 1];

		if (vault_name_parse(name, "secret", checked, e) < 0)
			return -1;
		if (value.len == 0 || value.len > SECRET_LEN_MAX)
			return err_set(e, ERR_INVALID,
				       "a secret is 1 to %zu bytes",
				       SECRET_LEN_MAX);
	}
	return fields->bad ? err_set(e, ERR_INVALID, "malformed request") : 0;
}

void grant_free(struct grant *g)
{
	if (g == NULL)
		return;
	policy_free(g->policy);
	ca_free(g->ca);
	arena_fini(&g->arena);
	free(g);
}

void grant_freep(struct grant **g)
{
	grant_free(TAKE(*g));
}

static bool may_be_used(const struct secret_row *row, const struct binding *b)
{
	for (struct slice rest = slice_str(row->hosts); rest.len > 0;)
		if (binding_stays_within(b, slice_cut(&rest, ',')))
			return true;
	return slice_str(row->hosts).len == 0;
}

static bool is_blank(uint8_t c)
{
	return c == ' ' || c == '\t';
}

/* Why the value cannot go in a header (RFC 9110, section 5.5), or NULL. */
static const char *header_flaw(const struct binding *b, struct slice value)
{
	if (b->kind != BINDING_HEADER || b->basic_user != NULL ||
	    value.len == 0)
		return NULL;
	if (slice_has(value, '\n') || slice_has(value, '\r'))
		return "a line end";
	for (size_t i = 0; i < value.len; i++)
		if ((value.ptr[i] < ' ' && value.ptr[i] != '\t') ||
		    value.ptr[i] == 0x7f)
			return "a control character";
	if ((b->prefix[0] == '\0' && is_blank(value.ptr[0])) ||
	    (b->suffix[0] == '\0' && is_blank(value.ptr[value.len - 1])))
		return "white space at one end";
	return NULL;
}

/* A wildcard is quoted, or the shell would expand it. */
static char *host_option(struct slice host)
{
	const char *quote = host.ptr[0] == '*' ? "'" : "";

	return xasprintf("--host %s%.*s%s ", quote, SLICE_FMT(host), quote);
}

/* Every host that the secret has, since --host replaces them, or needs. */
static void put_host_options(struct buf *out, const struct grant *g,
			     const struct secret_row *row)
{
	const struct binding *b = NULL;

	for (struct slice rest = slice_str(row->hosts); rest.len > 0;) {
		AUTO(freep) char *option = host_option(slice_cut(&rest, ','));

		buf_str(out, option);
	}
	for (size_t i = 0;
	     !out->bad && (b = policy_binding(g->policy, i)) != NULL; i++) {
		AUTO(freep)
		char *option = host_option(slice_str(b->host->text));
		struct slice given = buf_slice(out);

		if (row_matches(row, b->reference) &&
		    memmem(given.ptr, given.len, option, strlen(option)) ==
			    NULL)
			buf_str(out, option);
	}
}

static void explain_forbidden(const struct grant *g, const struct binding *b,
			      const struct secret_row *row, struct err *why)
{
	AUTO(buf_fini) struct buf text = buf_new(REMEDY_MAX);

	buf_printf(
		&text,
		"secret %s is bound to %.100s%s, but rule %s sends it to %s; to allow that, set it again with each host: airlock secret set %s ",
		row->name, row->hosts, strlen(row->hosts) > 100 ? "..." : "",
		b->rule_id, b->host->text, row->name);
	if (!text.bad)
		put_host_options(&text, g, row);
	/* A command that was cut short would unbind the hosts that it lost. */
	if (text.bad)
		err_fill(
			why, ERR_DENIED,
			"secret %s is not bound to %s, where rule %.100s sends it; to allow that, set it again with a --host for each host in `airlock secret list` and each that the policy sends it to",
			row->name, b->host->text, b->rule_id);
	else
		err_fill(why, ERR_DENIED, "%.*s",
			 SLICE_FMT(slice_trim(buf_slice(&text))));
}

int grant_fits(const struct grant *g, const struct secret_row *row,
	       struct slice value, struct err *why)
{
	const struct binding *b = NULL;

	for (size_t i = 0; (b = policy_binding(g->policy, i)) != NULL; i++) {
		const char *flaw = row_matches(row, b->reference)
					   ? header_flaw(b, value)
					   : NULL;

		if (flaw != NULL)
			return err_set(
				why, ERR_INVALID,
				"secret %s has %s, so it cannot go in the %s header; set it again: airlock secret set %s",
				row->name, flaw, b->header, row->name);
	}
	return 0;
}

/* One that was lent has no id and no hosts, and hides any that is stored. */
static bool find_lent(const struct grant *g, const char *reference,
		      struct entry *out)
{
	for (struct reader r = rd_new(g->lent); rd_more(&r);) {
		struct slice name = rd_str8(&r), value = rd_str32(&r);

		if (!slice_eq(name, slice_str(reference)))
			continue;
		out->row = arena_alloc(&out->arena, 1, sizeof(*out->row));
		*out->row = (struct secret_row){reference, "", ""};
		out->value = secret_new(value);
		return true;
	}
	return false;
}

static void explain_missing(const struct grant *g, const char *reference,
			    struct err *why)
{
	char id[VAULT_UUID_LEN + 1];
	bool by_id = vault_uuid_parse(slice_str(reference), id);

	if (strcmp(g->tenant, VAULT_TENANT_DEFAULT) != 0)
		err_fill(
			why, ERR_NOT_FOUND,
			"secret %s is not set; set it with POST /v1/secrets, or: airlock secret set %s%s --tenant %s",
			reference, by_id ? "NAME --id " : "", reference,
			g->tenant);
	else
		err_fill(
			why, ERR_NOT_FOUND,
			"secret %s is not set; set it with: airlock secret set %s%s",
			reference, by_id ? "NAME --id " : "", reference);
}

enum lease_state grant_resolve(const struct grant *g, const char *reference,
			       struct entry *entry, struct err *why)
{
	const struct binding *b = NULL;

	if (!find_lent(g, reference, entry) &&
	    safe_get(g->safe, g->tenant, reference, entry, why) < 0)
		return LEASE_DAMAGED;
	if (entry->row == NULL) {
		explain_missing(g, reference, why);
		return LEASE_MISSING;
	}
	if (entry->value == NULL) {
		err_fill(why, ERR_FAILED,
			 "secret %s is damaged: its record has been altered; "
			 "run airlock secret rm %s, then set it again",
			 reference, reference);
		return LEASE_DAMAGED;
	}
	/* By either reference: whoever has the value has it for every rule. */
	for (size_t i = 0; (b = policy_binding(g->policy, i)) != NULL; i++) {
		if (row_matches(entry->row, b->reference) &&
		    !may_be_used(entry->row, b)) {
			explain_forbidden(g, b, entry->row, why);
			return LEASE_FORBIDDEN;
		}
	}

	struct slice value = secret_expose(entry->value);
	struct admitted admitted;

	if (!entry_has_source(entry))
		return grant_fits(g, entry->row, value, why) < 0
			       ? LEASE_DAMAGED
			       : LEASE_PRESENT;
	if (prefix_admit(g->safe, g->tenant, value, &admitted, why) == 0)
		return LEASE_PRESENT;
	err_prefix(why, "secret %s", reference);
	return why->code == ERR_DENIED ? LEASE_UNGRANTED : LEASE_DAMAGED;
}

int grant_check(const struct grant *g, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(32 * KIB);
	enum err_code code = ERR_FAILED;
	bool brief = false;

	for (size_t i = 0; i < g->nreferences; i++) {
		AUTO(entry_fini) struct entry entry = {0};
		const char *reference = g->references[i];
		struct err why;

		if (grant_resolve(g, reference, &entry, &why) == LEASE_PRESENT)
			continue;
		if (buf_len(&text) == 0) {
			code = why.code;
			buf_str(&text, why.text);
		} else if (brief) {
			buf_printf(&text, ", %s", reference);
		} else if (buf_len(&text) + strlen(why.text) < EXPLAINED_MAX) {
			buf_printf(&text, "\n%s", why.text);
		} else {
			brief = true;
			buf_printf(&text, "\nalso missing or unusable: %s",
				   reference);
		}
	}
	if (buf_len(&text) > 0)
		return err_set(e, code, "%.*s", SLICE_FMT(buf_slice(&text)));
	return 0;
}

int grant_sign(const struct grant *g, struct slice host, struct slice point,
	       struct buf *out, struct err *e)
{
	struct host parsed;

	if (host_parse(host, &parsed, e) < 0)
		return -1;
	if (!policy_covers(g->policy, &parsed))
		return err_set(e, ERR_DENIED, "the policy does not cover %s",
			       parsed.text);
	return ca_issue(g->ca, &parsed, point, time(NULL), out, e);
}
