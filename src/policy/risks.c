#include "policy/risks.h"

#include "policy/kind_smtp.h"
#include "policy/model.h"

#define V4_MAPPED_BITS 96
#define WIDE_V4_BITS 16
#define WIDE_V6_BITS 32

static void start_line(struct buf *out, const struct selector *s)
{
	if (s->line > 0)
		buf_printf(out, "line %u: ", s->line);
	buf_printf(out, "%s: ", s->place);
}

static bool is_wide_range(const struct selector *s)
{
	return s->kind == SELECT_CIDR &&
	       s->range.bits < (addr_is_v4(&s->range.base)
					? V4_MAPPED_BITS + WIDE_V4_BITS
					: WIDE_V6_BITS);
}

static void judge_allow(const struct selector *s, struct buf *out)
{
	if (s->kind != SELECT_WILDCARD && !is_wide_range(s))
		return;
	start_line(out, s);
	buf_printf(
		out,
		"whoever has %s in %.*s can receive the agent's data; list the hosts that it needs\n",
		s->kind == SELECT_WILDCARD ? "a name" : "an address",
		SLICE_FMT(s->text));
}

/* Whether some allow lets a request to any path there through. */
static bool allows_every_path(const struct policy *p, const struct selector *s)
{
	for (size_t i = 0; i < p->allow.count; i++)
		if (p->allow.items[i].path_prefix.len <= 1 &&
		    selector_overlaps(&p->allow.items[i], s))
			return true;
	return p->default_allow;
}

static bool mails_anyone(const struct credential_rule *r)
{
	const struct smtp_terms *t = r->bindings[0].terms;

	return r->bindings[0].kind == BINDING_SMTP &&
	       smtp_patterns_cover(&t->recipients, S("*"));
}

static void judge_rule(const struct policy *p, const struct credential_rule *r,
		       struct buf *out)
{
	const struct selector *s = &r->where;

	if (mails_anyone(r)) {
		start_line(out, s);
		buf_str(out,
			"the agent can mail its data to anyone; list the recipients\n");
	}
	if (!rule_is_login(r) && s->path_prefix.len <= 1 &&
	    allows_every_path(p, s)) {
		start_line(out, s);
		buf_printf(
			out,
			"with no path_prefix, the agent can use \"%s\" on every path of %.*s, such as those that make new keys\n",
			r->bindings[0].reference, SLICE_FMT(s->text));
	}
	if (r->foreign_allowed) {
		start_line(out, s);
		buf_printf(
			out,
			"with foreign_credentials, the agent can upload to another's account at %.*s\n",
			SLICE_FMT(s->text));
	}
}

/* One on the rule's own port is an error, so this is about the others. */
static void judge_exemption(const struct policy *p, const struct selector *x,
			    struct buf *out)
{
	for (size_t i = 0; i < p->nrules; i++) {
		struct selector every_port = p->rules[i].where;

		every_port.ports = (struct ports){0};
		if (rule_is_login(&p->rules[i]) ||
		    !selector_overlaps(x, &every_port))
			continue;
		start_line(out, x);
		buf_printf(
			out,
			"leaves TLS to %.*s unopened, so there %s adds no credential, and does not remove the agent's own\n",
			SLICE_FMT(every_port.text), every_port.place);
		return;
	}
}

void policy_list_risks(const struct policy *p, struct buf *out)
{
	if (p->default_allow)
		buf_str(out,
			"egress.default_action: allow lets the agent send its data to any public host\n");
	for (size_t i = 0; i < p->allow.count; i++)
		judge_allow(&p->allow.items[i], out);
	for (size_t i = 0; i < p->exempt.count; i++)
		judge_exemption(p, &p->exempt.items[i], out);
	for (size_t i = 0; i < p->nrules; i++)
		judge_rule(p, &p->rules[i], out);
}
