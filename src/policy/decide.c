/*
 * Verdicts on connections and requests. A deny wins over an allow, and both
 * over the default. Nothing here allocates.
 */
#include "policy/kind_aws.h"
#include "policy/model.h"
#include "policy/path.h"

#define RULE_DEFAULT "default_action"
#define RULE_BUILT_IN "built-in"

/* A destination, measured once. */
struct place {
	struct subject host, claimed;
	uint16_t port;
};

static struct place place_of(struct destination d)
{
	return (struct place){subject_of(&d.to->host), subject_of(d.claimed),
			      d.to->port};
}

/* For what a selector grants. */
static bool covers(const struct selector *s, const struct place *at)
{
	return selector_has_host(s, &at->host) &&
	       selector_has_port(s, at->port);
}

/* For what it forbids, which holds for a name that is only claimed too. */
static bool concerns_host(const struct selector *s, const struct place *at)
{
	return selector_has_host(s, &at->host) ||
	       (at->claimed.host != NULL && selector_has_host(s, &at->claimed));
}

static bool concerns(const struct selector *s, const struct place *at)
{
	return concerns_host(s, at) && selector_has_port(s, at->port);
}

static struct verdict allowed_by(const struct selector *s)
{
	return (struct verdict){.allow = true, .rule = s->place};
}

static struct verdict denied_by(const struct selector *s)
{
	return (struct verdict){
		.rule = s->place,
		.reason = selector_narrows(s)
				  ? "the policy denies this method or path"
				  : "the policy denies this destination",
	};
}

static struct verdict by_default(const struct policy *p, const struct place *at)
{
	struct verdict v = {.allow = p->default_allow,
			    .rule = RULE_DEFAULT,
			    .by_default = true};

	/* No selector can name it, so every verdict on it is made here. */
	if (policy_reserves(at->host.host))
		return (struct verdict){
			.rule = RULE_BUILT_IN,
			.reason =
				"this name serves only host actions, over HTTP",
		};
	if (v.allow)
		return v;
	for (size_t i = 0; i < p->allow.count; i++)
		v.by_port |= selector_has_host(&p->allow.items[i], &at->host);
	v.reason = v.by_port ? "no rule allows this port"
			     : "no rule allows this host";
	return v;
}

static bool is_exempt(const struct policy *p, const struct place *at)
{
	for (size_t i = 0; i < p->exempt.count; i++)
		if (covers(&p->exempt.items[i], at))
			return true;
	return false;
}

/* Whether a deny or a credential rule has to see the requests. */
static bool is_watched(const struct policy *p, const struct place *at,
		       bool exempt)
{
	for (size_t i = 0; i < p->deny.count; i++)
		if (concerns(&p->deny.items[i], at))
			return true;
	for (size_t i = 0; i < p->nrules; i++) {
		const struct selector *s = &p->rules[i].where;

		if (concerns_host(s, at) &&
		    (selector_has_port(s, at->port) ||
		     (port_is_web(at->port) && !exempt &&
		      !rule_is_login(&p->rules[i]))))
			return true;
	}
	return false;
}

static const struct binding *login_at(const struct policy *p,
				      const struct place *at)
{
	for (size_t i = 0; i < p->nrules; i++)
		if (rule_is_login(&p->rules[i]) &&
		    covers(&p->rules[i].where, at))
			return p->rules[i].bindings;
	return NULL;
}

static bool allows_raw(const struct selector *s, uint16_t port)
{
	return !selector_narrows(s) &&
	       (selector_is_addr(s) ||
		(s->ports.count > 0 && !port_is_web(port)));
}

void policy_admit(const struct policy *p, struct destination d,
		  struct admission *out)
{
	struct place at = place_of(d);
	bool raw = p->default_allow, whole = p->default_allow;

	*out = (struct admission){.verdict = by_default(p, &at),
				  .reset = p->resets &&
					   !policy_reserves(at.host.host)};
	for (size_t i = 0; i < p->deny.count; i++) {
		const struct selector *s = &p->deny.items[i];

		if (!selector_narrows(s) && concerns(s, &at)) {
			out->verdict = denied_by(s);
			return;
		}
	}
	for (size_t i = 0; i < p->allow.count; i++) {
		const struct selector *s = &p->allow.items[i];

		if (!covers(s, &at))
			continue;
		if (out->verdict.by_default)
			out->verdict = allowed_by(s);
		raw |= allows_raw(s, at.port);
		whole |= !selector_narrows(s);
	}
	if (!out->verdict.allow)
		return;

	bool exempt = is_exempt(p, &at), watched = is_watched(p, &at, exempt);

	watched |= push_rules_watch(p, d);
	out->reset = false;
	out->intercept = p->intercept && (watched || !exempt);
	out->raw = raw && !watched;
	out->login = whole ? login_at(p, &at) : NULL;
}

const char *policy_denies_addr(const struct policy *p, const struct addr *a,
			       uint16_t port)
{
	for (size_t i = 0; i < p->deny.count; i++) {
		const struct selector *s = &p->deny.items[i];

		if (selector_is_addr(s) && cidr_contains(&s->range, a) &&
		    selector_has_port(s, port))
			return s->place;
	}
	return NULL;
}

/* A request being judged. Its path is read when a rule first needs it. */
struct trial {
	const struct policy_request *req;
	struct place at;
	bool path_ready;
	struct path path;
};

static const struct path *path_of(struct trial *t)
{
	if (!t->path_ready)
		path_read(t->req->target, &t->path);
	t->path_ready = true;
	return &t->path;
}

static bool has_method(const struct selector *s, struct slice method,
		       bool (*same)(struct slice, struct slice))
{
	for (size_t i = 0; i < s->methods.count; i++)
		if (same(s->methods.items[i], method))
			return true;
	return s->methods.count == 0;
}

/* Some servers take "delete" for DELETE, so a deny does too. */
static bool denies_request(const struct selector *s, struct trial *t)
{
	return has_method(s, t->req->method, slice_eq_nocase) &&
	       (s->path_prefix.len == 0 ||
		path_may_reach(path_of(t), s->path_prefix));
}

/* How a request can miss a rule that grants something, the nearest last. */
enum miss {
	MISS_ADDRESS,
	MISS_PLAINTEXT,
	MISS_PORT,
	MISS_PATH,
	MISS_METHOD,
	MISS_UNSAFE_PATH,
	MISS_NONE,
};

static const char *const miss_reasons[] = {
	[MISS_ADDRESS] = "the host was reached by address, not by name",
	[MISS_PLAINTEXT] = "plain HTTP never gets a credential",
	[MISS_PORT] = "the port is not the rule's",
	[MISS_PATH] = "the path is outside the rule's path_prefix",
	[MISS_METHOD] = "the method is not among the rule's methods",
	[MISS_UNSAFE_PATH] =
		"the path is too long, or has a dot segment, //, \\ or #",
};

static enum miss request_miss(const struct selector *s, struct trial *t)
{
	if (s->path_prefix.len > 0 &&
	    !path_stays_under(path_of(t), s->path_prefix))
		return MISS_PATH;
	return has_method(s, t->req->method, slice_eq) ? MISS_NONE
						       : MISS_METHOD;
}

static struct verdict judge(const struct policy *p, struct trial *t,
			    bool *narrowed)
{
	struct verdict nearest = {0};

	for (size_t i = 0; i < p->deny.count; i++) {
		const struct selector *s = &p->deny.items[i];

		if (!concerns(s, &t->at))
			continue;
		*narrowed |= selector_narrows(s);
		if (denies_request(s, t))
			return denied_by(s);
	}
	for (size_t i = 0; i < p->allow.count; i++) {
		const struct selector *s = &p->allow.items[i];

		if (!covers(s, &t->at))
			continue;
		enum miss miss = request_miss(s, t);

		*narrowed |= selector_narrows(s);
		if (miss == MISS_NONE)
			return allowed_by(s);
		if (nearest.rule == NULL || miss == MISS_METHOD)
			nearest = (struct verdict){
				.rule = s->place, .reason = miss_reasons[miss]};
	}
	return nearest.rule != NULL ? nearest : by_default(p, &t->at);
}

static enum miss rule_miss(const struct credential_rule *r, struct trial *t)
{
	if (t->at.host.host->is_addr)
		return MISS_ADDRESS;
	if (!t->req->tls)
		return MISS_PLAINTEXT;
	if (!selector_has_port(&r->where, t->at.port))
		return MISS_PORT;

	enum miss miss = request_miss(&r->where, t);

	return miss == MISS_NONE && !path_is_safe(path_of(t)) ? MISS_UNSAFE_PATH
							      : miss;
}

/* For each header, parameter and other kind, the earliest rule wins. */
static void add_bindings(const struct credential_rule *r, const struct trial *t,
			 struct decision *out)
{
	size_t earlier = out->nbindings;

	for (size_t i = 0; i < r->nbindings; i++) {
		const struct binding *b = &r->bindings[i];
		size_t j = 0;

		while (j < earlier && binding_compare(out->bindings[j], b) != 0)
			j++;
		if (j < earlier ||
		    (b->kind == BINDING_AWS &&
		     aws_rule_miss(b, t->at.host.host, t->req->aws) != NULL))
			continue;
		REQUIRE(out->nbindings < ARRAY_LEN(out->bindings));
		out->bindings[out->nbindings++] = b;
	}
}

/*
 * The guard is lifted if every rule that matches lifts it or, when none
 * matches, if every rule for the host does.
 */
static void apply_rules(const struct policy *p, struct trial *t,
			struct decision *out)
{
	bool guarded_by_host = false, guarded_by_match = false;
	const struct credential_rule *nearest = NULL;
	enum miss nearest_miss = MISS_ADDRESS;

	for (size_t i = 0; i < p->nrules; i++) {
		const struct credential_rule *r = &p->rules[i];

		if (!concerns_host(&r->where, &t->at) || rule_is_login(r))
			continue;
		enum miss miss = rule_miss(r, t);

		guarded_by_host |= !r->foreign_allowed;
		if (miss == MISS_NONE && out->verdict.allow) {
			guarded_by_match |= !r->foreign_allowed;
			add_bindings(r, t, out);
		}
		if (nearest == NULL || miss > nearest_miss) {
			nearest = r;
			nearest_miss = miss;
		}
	}
	out->credentialed = nearest != NULL;
	out->guarded = out->nbindings > 0 ? guarded_by_match : guarded_by_host;
	out->narrowed |= out->nbindings > 0;
	if (nearest != NULL && nearest_miss != MISS_NONE) {
		out->near_rule = nearest->id;
		out->near_reason = miss_reasons[nearest_miss];
	}
}

void policy_decide(const struct policy *p, const struct policy_request *req,
		   struct decision *out)
{
	struct trial t; /* not zeroed: most of it is room for decoding */

	t.req = req;
	t.at = place_of(req->dest);
	t.path_ready = false;
	*out = (struct decision){0};
	out->verdict = judge(p, &t, &out->narrowed);
	if (out->verdict.allow && slice_eq_nocase(req->method, S("CONNECT")))
		out->verdict = (struct verdict){
			.rule = RULE_BUILT_IN,
			.reason =
				"CONNECT would open a tunnel that no rule can see into",
		};
	if (out->verdict.allow && login_at(p, &t.at) != NULL)
		out->verdict = (struct verdict){
			.rule = RULE_BUILT_IN,
			.reason =
				"a credential rule keeps this port for a protocol other than HTTP",
		};
	push_rules_decide(p, req, out);
	apply_rules(p, &t, out);
}

const struct binding *decision_binding(const struct decision *d,
				       enum binding_kind kind)
{
	for (size_t i = 0; i < d->nbindings; i++)
		if (d->bindings[i]->kind == kind)
			return d->bindings[i];
	return NULL;
}
