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

static bool is_rival(const struct proposal *a, const struct proposal *b)
{
	return slice_eq(a->carriage.secret, b->carriage.secret) &&
	       strcmp(a->to.host.text, b->to.host.text) == 0;
}

/*
 * SECRET@HOST, with #N if there are several. An approval accepts one rule: the
 * agent may also have put the stand-in where that host would publish it.
 */
static char *label_of(const struct proposal *const *list, size_t count,
		      size_t index)
{
	const struct proposal *it = list[index];
	size_t rivals = 0, place = 0;

	for (size_t i = 0; i < count; i++) {
		rivals += is_rival(it, list[i]);
		place = i == index ? rivals : place;
	}
	if (rivals == 1)
		return xasprintf("%.*s@%s", SLICE_FMT(it->carriage.secret),
				 it->to.host.text);
	return xasprintf("%.*s@%s#%zu", SLICE_FMT(it->carriage.secret),
			 it->to.host.text, place);
}

static bool names(const char *approval, const char *label)
{
	struct slice given = slice_str(approval), host = slice_str(label);
	struct slice secret = slice_cut(&host, '@');

	return slice_eq(slice_cut(&given, '@'), secret) &&
	       slice_eq_nocase(given, host);
}

/* Sets used[i] for each approval that names it. */
static bool is_approved(struct cli_list approvals, const char *label,
			bool *used)
{
	bool found = false;

	for (size_t i = 0; i < approvals.count; i++)
		if (names(approvals.items[i], label))
			found = used[i] = true;
	return found;
}

/* Those that a rule can be made of. The others are reported. */
static size_t
list_feasible(const struct usage *u, const struct imports *imports,
	      const struct proposal *out[static USAGE_PROPOSALS_MAX])
{
	size_t count = 0;

	for (size_t i = 0; i < u->nproposals; i++) {
		AUTO(policy_freep) struct policy *trial = policy_new();
		AUTO(buf_fini) struct buf text = buf_new(RULE_MAX);
		struct err e;

		describe(u, u->proposals[i], &text);
		if (add_rule(u, u->proposals[i], imports, trial, &e) == 0)
			out[count++] = u->proposals[i];
		else
			log_say("no rule can send %.*s: %s",
				SLICE_FMT(buf_slice(&text)), e.text);
	}
	return count;
}

int approve_proposals(const struct usage *u, struct cli_list approvals,
		      const struct imports *imports, struct policy *p,
		      struct err *e)
{
	AUTO(freep) bool *used = xcalloc(approvals.count + 1, sizeof(*used));
	const struct proposal *list[USAGE_PROPOSALS_MAX];
	size_t count = list_feasible(u, imports, list);

	for (size_t i = 0; i < count; i++) {
		AUTO(freep) char *label = label_of(list, count, i);
		AUTO(buf_fini) struct buf text = buf_new(RULE_MAX);

		describe(u, list[i], &text);
		struct slice what = buf_slice(&text);

		if (!is_approved(approvals, label, used))
			log_say("proposed: send %.*s\n  accept it with --approve %s",
				SLICE_FMT(what), label);
		else if (add_rule(u, list[i], imports, p, e) < 0)
			return err_wrap(e, "send %.*s", SLICE_FMT(what));
		else
			log_say("approved: send %.*s", SLICE_FMT(what));
	}
	if (u->nproposals == USAGE_PROPOSALS_MAX)
		log_say("warning: proposals after the first %d are left out",
			USAGE_PROPOSALS_MAX);
	for (size_t i = 0; i < approvals.count; i++)
		if (!used[i])
			return err_set(
				e, ERR_NOT_FOUND,
				"--approve: number %zu names no proposal; give it as it is printed",
				i + 1);
	return 0;
}
