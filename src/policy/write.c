/* The normal form of a policy: JSON, with one selector or binding to a line. */
#include "base/text.h"
#include "policy/model.h"

static void put_string(struct buf *out, const char *s)
{
	text_json(out, slice_str(s));
}

/* Starts an entry of a list that has one to a line, and ends such a list. */
static void put_entry(struct buf *out, size_t index, int indent)
{
	buf_printf(out, "%s\n%*s", index > 0 ? "," : "", indent + 2, "");
}

static void put_end(struct buf *out, size_t count, int indent)
{
	if (count > 0)
		buf_printf(out, "\n%*s", indent, "");
	buf_str(out, "]");
}

static void put_methods(struct buf *out, const struct methods *methods)
{
	for (size_t i = 0; i < methods->count; i++) {
		buf_str(out, i > 0 ? ", " : "[");
		text_json(out, methods->items[i]);
	}
	buf_str(out, "]");
}

static void put_ports(struct buf *out, const struct ports *ports)
{
	for (size_t i = 0; i < ports->count; i++) {
		buf_str(out, i > 0 ? ", " : ", \"ports\": [");
		buf_decimal(out, ports->items[i]);
	}
	if (ports->count > 0)
		buf_str(out, "]");
}

static void put_path_prefix(struct buf *out, const struct selector *s)
{
	if (s->path_prefix.len > 0) {
		buf_str(out, ", \"path_prefix\": ");
		text_json(out, s->path_prefix);
	}
}

static void put_selectors(struct buf *out, const struct policy *p,
			  const struct selectors *list, int indent)
{
	buf_str(out, "[");
	for (size_t i = 0; i < list->count; i++) {
		const struct selector *s = &list->items[i];

		put_entry(out, i, indent);
		buf_printf(out, "{\"%s\": ", selector_keys[s->kind]);
		text_json(out, s->text);
		if (list != &p->exempt)
			put_ports(out, &s->ports);
		else if (s->ports.count > 0)
			buf_printf(out, ", \"port\": %u", s->ports.items[0]);
		if (s->methods.count > 0) {
			buf_str(out, ", \"methods\": ");
			put_methods(out, &s->methods);
		}
		put_path_prefix(out, s);
		buf_str(out, "}");
	}
	put_end(out, list->count, indent);
}

/* Those of a kind lie together. Returns how many it has written. */
static size_t put_bindings(struct buf *out, const struct binding *all,
			   size_t count)
{
	const struct kind *kind = binding_kinds[all->kind];
	size_t n = 0;

	buf_printf(out, ",\n      \"%s\": ", kind->key);
	if (!kind->is_list) {
		kind->write(out, all);
		return 1;
	}
	buf_str(out, "[");
	for (; n < count && all[n].kind == all->kind; n++) {
		put_entry(out, n, 6);
		kind->write(out, &all[n]);
	}
	put_end(out, n, 6);
	return n;
}

static void put_rule(struct buf *out, const struct credential_rule *r)
{
	buf_str(out, "{\n      \"rule_id\": ");
	put_string(out, r->id);
	buf_printf(out, ",\n      \"destination\": {\"%s_host\": ",
		   r->where.kind == SELECT_WILDCARD ? "wildcard" : "exact");
	text_json(out, r->where.text);
	if (r->where.ports.items[0] != PORT_HTTPS || rule_is_login(r))
		buf_printf(out, ", \"port\": %u", r->where.ports.items[0]);
	put_path_prefix(out, &r->where);
	buf_str(out, "}");
	for (size_t i = 0; i < r->nbindings;)
		i += put_bindings(out, &r->bindings[i], r->nbindings - i);
	if (!rule_is_login(r)) {
		buf_str(out, ",\n      \"supported_http_methods\": ");
		put_methods(out, &r->where.methods);
	}
	for (size_t i = 0; i < r->nplaceholders; i++) {
		buf_str(out, i > 0 ? ", " : ",\n      \"placeholder_env\": [");
		put_string(out, r->placeholders[i]);
	}
	if (r->nplaceholders > 0)
		buf_str(out, "]");
	if (r->foreign_allowed)
		buf_str(out, ",\n      \"foreign_credentials\": \"allow\"");
	buf_str(out, "\n    }");
}

void policy_write_json(const struct policy *p, struct buf *out)
{
	buf_str(out, "{\n  \"version\": \"v1\",\n  \"egress\": {\n"
		     "    \"default_action\": ");
	put_string(out, p->default_allow ? "allow" : "deny");
	buf_str(out, ",\n    \"allow\": ");
	put_selectors(out, p, &p->allow, 4);
	buf_str(out, ",\n    \"deny\": ");
	put_selectors(out, p, &p->deny, 4);
	if (p->resets)
		buf_str(out, ",\n    \"refusal\": \"reset\"");
	buf_str(out, "\n  }");
	if (p->intercept)
		buf_str(out, ",\n  \"tls_interception\": \"on\"");
	if (p->exempt.count > 0) {
		buf_str(out, ",\n  \"tls_interception_exemptions\": ");
		put_selectors(out, p, &p->exempt, 2);
	}
	if (p->nrules > 0) {
		buf_str(out, ",\n  \"network_credential_rules\": [");
		for (size_t i = 0; i < p->nrules; i++) {
			put_entry(out, i, 2);
			put_rule(out, &p->rules[i]);
		}
		put_end(out, p->nrules, 2);
	}
	push_rules_write(p, out);
	buf_str(out, "\n}\n");
}
