#include "learn/approve.h"

#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "policy/preset.h"

#define RULE_MAX (64 * KIB)

static bool has_rule_id(const struct policy *p, struct slice id)
{
	const struct binding *b;

	for (size_t i = 0; (b = policy_binding(p, i)) != NULL; i++)
		if (slice_eq(id, slice_str(b->rule_id)))
			return true;
	return false;
}

static void put_id(struct buf *out, struct slice secret, const struct policy *p)
{
	char room[2 * CARRIAGE_PART_MAX];
	struct buf id = buf_over(room, sizeof(room));

	buf_put(&id, secret);
	for (unsigned n = 2; has_rule_id(p, buf_slice(&id)); n++) {
		buf_clear(&id);
		buf_printf(&id, "%.*s-%u", SLICE_FMT(secret), n);
	}
	text_json(out, buf_slice(&id));
}

static void put_binding(struct buf *out, const struct carriage *c)
{
	buf_str(out,
		c->way == CARRIED_QUERY
			? "\"credential_query_bindings\": [{\"parameter_name\": "
			: "\"credential_header_bindings\": [{\"header_name\": ");
	text_json(out, c->place);
	buf_str(out, ", \"credential_reference_id\": ");
	text_json(out, c->secret);
	if (c->way != CARRIED_QUERY) {
		buf_str(out, c->way == CARRIED_BASIC ? ", \"basic_user\": "
						     : ", \"format\": ");
		text_json(out, c->detail);
	}
	buf_str(out, "}]");
}

/* So that a key which came from the environment has a stand-in there. */
static void put_variables(struct buf *out, struct slice secret,
			  const struct imports *imports)
{
	buf_str(out, "\"placeholder_env\": [");
	for (const struct import *i = imports->first; i != NULL; i = i->next) {
		if (i->file[0] != '\0' ||
		    !slice_eq(secret, slice_str(i->secret)))
			continue;
		text_json(out, slice_str(i->key));
		buf_u8(out, ',');
	}
	buf_u8(out, ']');
}

static int add_rule(const struct usage *u, const struct proposal *it,
		    const struct imports *imports, struct policy *p,
		    struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(RULE_MAX);

	if (it->carriage.way == CARRIED_OTHER)
		return err_set(
			e, ERR_INVALID,
			"a rule needs TLS, and the secret as a header, a Basic password or a query parameter");
	if (it->to.host.is_addr)
		return err_set(e, ERR_INVALID,
			       "a rule needs a name, not an address");
	buf_str(&text, "{\"egress\": {\"default_action\": \"deny\"}, "
		       "\"network_credential_rules\": [{\"rule_id\": ");
	put_id(&text, it->carriage.secret, p);
	buf_printf(&text,
		   ", \"destination\": {\"exact_host\": \"%s\", \"port\": %u",
		   it->to.host.text, it->to.port);
	if (it->prefix.len > 0) {
		buf_str(&text, ", \"path_prefix\": ");
		text_json(&text, it->prefix);
	}
	buf_str(&text, "}, \"supported_http_methods\": ");
	usage_put_methods(u, it->methods, &text);
	buf_str(&text, ", ");
	put_binding(&text, &it->carriage);
	buf_str(&text, ", ");
	put_variables(&text, it->carriage.secret, imports);
	buf_str(&text, "}]}");
	return policy_add_fragment(p, buf_slice(&text), e);
}

static void describe(const struct usage *u, const struct proposal *it,
		     struct buf *out)
{
	const struct carriage *c = &it->carriage;

	buf_printf(out, "%.*s to %s", SLICE_FMT(c->secret), it->to.host.text);
	if (it->to.port != PORT_HTTPS)
		buf_printf(out, ":%u", it->to.port);
	buf_printf(out, "%.*s on ", SLICE_FMT(it->prefix));
	usage_put_methods(u, it->methods, out);
	buf_printf(out, ", in %s%.*s", c->way == CARRIED_QUERY ? "?" : "",
		   SLICE_FMT(c->place));
	if (c->way == CARRIED_HEADER)
		buf_printf(out, ": %.*s", SLICE_FMT(c->detail));
	if (c->way == CARRIED_BASIC)
		buf_printf(out, ": Basic, as \"%.*s\"", SLICE_FMT(c->detail));
}

static bool names(const char *approval, const struct proposal *it)
{
	struct slice host = slice_str(approval), secret = slice_cut(&host, '@');

	return slice_eq(secret, it->carriage.secret) &&
	       slice_eq_nocase(host, slice_str(it->to.host.text));
}

static bool is_approved(struct cli_list approvals, const struct proposal *it)
{
	for (size_t i = 0; i < approvals.count; i++)
		if (names(approvals.items[i], it))
			return true;
	return false;
}

static bool was_proposed(const struct usage *u, const char *approval)
{
	for (size_t i = 0; i < u->nproposals; i++)
		if (names(approval, u->proposals[i]))
			return true;
	return false;
}

int approve_proposals(const struct usage *u, struct cli_list approvals,
		      const struct imports *imports, struct policy *p,
		      struct err *e)
{
	for (size_t i = 0; i < u->nproposals; i++) {
		const struct proposal *it = u->proposals[i];
		AUTO(policy_freep) struct policy *trial = policy_new();
		AUTO(buf_fini) struct buf text = buf_new(RULE_MAX);

		describe(u, it, &text);
		struct slice what = buf_slice(&text);

		if (add_rule(u, it, imports, trial, e) < 0)
			log_say("no rule can send %.*s: %s", SLICE_FMT(what),
				e->text);
		else if (!is_approved(approvals, it))
			log_say("proposed: send %.*s\n  accept it with --approve %.*s@%s",
				SLICE_FMT(what), SLICE_FMT(it->carriage.secret),
				it->to.host.text);
		else if (add_rule(u, it, imports, p, e) < 0)
			return err_wrap(e, "send %.*s", SLICE_FMT(what));
		else
			log_say("approved: send %.*s", SLICE_FMT(what));
	}
	if (u->nproposals == USAGE_PROPOSALS_MAX)
		log_say("warning: proposals after the first %d are left out",
			USAGE_PROPOSALS_MAX);
	for (size_t i = 0; i < approvals.count; i++)
		if (!was_proposed(u, approvals.items[i]))
			return err_set(
				e, ERR_NOT_FOUND,
				"--approve: number %zu is not the SECRET@HOST of any proposal",
				i + 1);
	return 0;
}
