/* airlock policy explain: what the gateway would do with one request. */
#include "base/text.h"
#include "base/url.h"
#include "cli/commands.h"
#include "command/policy_options.h"
#include "command/settings_options.h"
#include "net/guard.h"
#include "policy/field.h"
#include "policy/kind.h"

#define REPORT_MAX (64 * KIB)
#define METHOD_LEN 32
#define EXIT_DENIED 1

struct finding {
	struct endpoint to;
	struct admission admission;
	struct decision decision; /* its verdict is the last word */
	bool opened;		  /* the gateway reads the request */
	bool is_signed;		  /* for AWS */
	char guardrail[sizeof(struct err)];
};

static int read_request(const struct cli_args *args, struct url *url,
			struct buf *target, struct policy_request *out,
			struct err *e)
{
	struct slice text = slice_str(args->operands.items[1]);
	struct slice scope = slice_str(cli_value(args, "aws"));

	out->method = slice_str(args->operands.items[0]);
	if (out->method.len == 0 || out->method.len > METHOD_LEN ||
	    !field_is_word(out->method, "-_"))
		return err_set(e, ERR_INVALID,
			       "give a method, such as GET, before the URL");
	/* A client keeps the fragment to itself. */
	if (url_parse(slice_cut(&text, '#'), "the URL", url, e) < 0)
		return -1;
	buf_put(target, url->path.len > 0 ? url->path : S("/"));
	buf_put(target, url->query);
	out->target = buf_slice(target);
	out->dest.to = &url->to;
	out->tls = url->tls;
	out->aws.service = slice_cut(&scope, ':');
	out->aws.region = scope;
	if (cli_flag(args, "aws") &&
	    (out->aws.service.len == 0 || scope.len == 0))
		return err_set(e, ERR_INVALID,
			       "--aws: expected SERVICE:REGION");
	return 0;
}

/* Only an address can be judged without a lookup. */
static void apply_guardrails(const struct net_config *net, struct finding *f)
{
	struct net_route route = net_route(net, &f->to);
	struct buf why = buf_over(f->guardrail, sizeof(f->guardrail) - 1);

	if (!f->decision.verdict.allow || route.vouched ||
	    !route.target.host.is_addr)
		return;
	const char *what =
		guard_refuses(&(struct guard){&net->grants}, &route.target,
			      &route.target.host.addr);

	if (what == NULL)
		return;
	buf_printf(&why, "it is %s, and no --allow-private covers it", what);
	f->decision = (struct decision){
		.verdict = {.rule = "guardrail", .reason = f->guardrail}};
}

static void judge(const struct policy *p, const struct policy_request *req,
		  struct finding *f)
{
	f->to = *req->dest.to;
	f->is_signed = req->aws.service.len > 0;
	policy_admit(p, req->dest, &f->admission);
	f->opened = !req->tls || f->admission.intercept;
	if (f->admission.verdict.allow && f->opened)
		policy_decide(p, req, &f->decision);
	else
		f->decision.verdict = f->admission.verdict;
}

static void put_text(const struct finding *f, struct buf *out)
{
	const struct decision *d = &f->decision;

	if (!d->verdict.allow) {
		buf_printf(out, "denied by %s: %s\n", d->verdict.rule,
			   d->verdict.reason);
		return;
	}
	buf_printf(out, "allowed by %s\n", d->verdict.rule);
	for (size_t i = 0; i < d->nbindings; i++) {
		const struct binding *b = d->bindings[i];

		buf_str(out, "rule ");
		text_printable(out, slice_str(b->rule_id));
		buf_printf(out, " sends the secret \"%s\" as %s\n",
			   b->reference, binding_name(b));
	}
	if (d->nbindings == 0 && d->near_rule != NULL) {
		buf_str(out, "no credential from rule ");
		text_printable(out, slice_str(d->near_rule));
		buf_printf(out, ": %s\n", d->near_reason);
	} else if (d->nbindings == 0 && d->guarded && !f->is_signed) {
		buf_str(out,
			"no credential is added; for a request that is signed for AWS, give --aws SERVICE:REGION\n");
	} else if (d->nbindings == 0) {
		buf_str(out, "no credential is added\n");
	}
	if (d->guarded)
		buf_str(out, "the agent's own credentials are removed\n");
	if (d->push)
		buf_str(out,
			"each ref of the push must also pass a push rule\n");
	if (!f->opened)
		buf_str(out, "its TLS passes unopened\n");
}

static void put_member(struct buf *out, const char *lead, const char *text)
{
	buf_str(out, lead);
	if (text != NULL)
		text_json(out, slice_str(text));
	else
		buf_str(out, "null");
}

static void put_flag(struct buf *out, const char *name, bool value)
{
	buf_printf(out, ",\"%s\":%s", name, value ? "true" : "false");
}

static void put_json(const struct finding *f, struct buf *out)
{
	const struct decision *d = &f->decision;
	bool allow = d->verdict.allow, missed = allow && d->nbindings == 0;

	put_member(out, "{\"verdict\":", allow ? "allow" : "deny");
	put_member(out, ",\"rule\":", d->verdict.rule);
	put_member(out, ",\"reason\":", d->verdict.reason);
	buf_str(out, ",\"credentials\":[");
	for (size_t i = 0; i < d->nbindings; i++) {
		const struct binding *b = d->bindings[i];

		put_member(out, i > 0 ? ",{\"rule_id\":" : "{\"rule_id\":",
			   b->rule_id);
		put_member(out, ",\"secret\":", b->reference);
		put_member(out, ",\"as\":", binding_name(b));
		buf_str(out, "}");
	}
	put_member(out, "],\"near_rule\":", missed ? d->near_rule : NULL);
	put_member(out, ",\"near_reason\":", missed ? d->near_reason : NULL);
	put_flag(out, "intercepted", allow && f->opened);
	put_flag(out, "own_credentials_removed", allow && d->guarded);
	put_flag(out, "push_is_checked", allow && d->push);
	buf_str(out, "}\n");
}

static int explain(const struct cli_args *args, struct err *e)
{
	AUTO(buf_fini) struct buf target = buf_new(URL_MAX + 1);
	AUTO(buf_fini) struct buf report = buf_new(REPORT_MAX);
	AUTO(settings_fini) struct settings settings = {0};
	AUTO(policy_freep) struct policy *p = NULL;
	const char *path = cli_value(args, "policy");
	struct policy_request req = {0};
	struct finding f = {0};
	struct url url;

	settings_init(&settings);
	if (!policy_is_given(args, path))
		return cli_misuse(
			args,
			"no policy to ask; give --policy, --with or --allow");
	if (read_request(args, &url, &target, &req, e) < 0 ||
	    settings_from_options(args, &settings, e) < 0 ||
	    policy_load_options(args, path, &p, e) < 0)
		return -1;
	judge(p, &req, &f);
	apply_guardrails(&settings.net, &f);
	if (cli_flag(args, "json"))
		put_json(&f, &report);
	else
		put_text(&f, &report);
	if (cli_print(&report, e) < 0)
		return -1;
	return f.decision.verdict.allow ? 0 : EXIT_DENIED;
}

const struct cli_command policy_explain_command = {
	.name = "policy explain",
	.operands = "METHOD URL",
	.summary = "Say what a policy does with a request, without sending it",
	.details =
		"Exits with 0 if it is allowed, 1 if it is denied, and 2 for a mistake. No name\n"
		"is looked up, so the addresses behind one are not judged.\n"
		"\n"
		"Example:\n"
		"  airlock policy explain --with github GET https://api.github.com/user",
	.options =
		(const struct cli_option[]){
			POLICY_OPTION_FILE,
			POLICY_OPTION_WITH,
			POLICY_OPTION_ALLOW,
			{"allow-private", "HOST[:PORT]",
			 "Lift the guardrail on private addresses there",
			 .repeatable = true},
			{"aws", "SERVICE:REGION",
			 "The request is signed for these with the stand-in"},
			{"json", NULL, "Print the answer as JSON"},
			{0}},
	.min_operands = 2,
	.max_operands = 2,
	.failure_status = EXIT_USAGE,
	.run = explain,
};
