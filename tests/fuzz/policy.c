/*
 * A policy and a request. The input is a line of HOST[:PORT], method, target
 * and a value for --allow, separated by spaces, and then the document.
 */
#include "policy/policy.h"

#include "fuzz/fuzz.h"

/* The keeper, the gateway and the vault each load the normal form. */
static struct policy *reload(const struct policy *p)
{
	AUTO(buf_fini) struct buf first = buf_new(POLICY_TEXT_MAX);
	AUTO(buf_fini) struct buf second = buf_new(POLICY_TEXT_MAX);
	struct policy *again = NULL;
	struct err e;

	policy_write_json(p, &first);
	REQUIRE(policy_parse(buf_slice(&first), &again, &e) == 0);
	policy_write_json(again, &second);
	REQUIRE(slice_eq(buf_slice(&first), buf_slice(&second)));
	return again;
}

static struct decision checked_decision(const struct policy *p,
					const struct policy_request *req)
{
	const struct host *host = &req->dest.to->host;
	struct admission a;
	struct decision d;

	policy_admit(p, req->dest, &a);
	policy_decide(p, req, &d);
	REQUIRE(d.verdict.rule != NULL);
	REQUIRE(d.verdict.allow == (d.verdict.reason == NULL));
	if (d.verdict.allow)
		REQUIRE(a.verdict.allow && policy_allows_name(p, host) &&
			policy_allows_anything(p));
	if (a.intercept && !host->is_addr)
		REQUIRE(policy_covers(p, host));
	/* What is relayed unread could not have been refused by reading it. */
	if (a.verdict.allow && (a.raw || !a.intercept))
		REQUIRE(d.verdict.allow ||
			slice_eq_nocase(req->method, S("CONNECT")));
	for (size_t i = 0; i < d.nbindings; i++) {
		REQUIRE(d.verdict.allow && req->tls && a.intercept && !a.raw);
		REQUIRE(host_eq(d.bindings[i]->host, host));
		REQUIRE(!slice_eq_nocase(req->method, S("TRACE")));
	}
	return d;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice text = slice_of(data, size), line = slice_cut(&text, '\n');
	struct slice host = slice_cut(&line, ' ');
	AUTO(buf_fini) struct buf advice = buf_new(KIB);
	AUTO(policy_freep) struct policy *p = NULL;
	struct endpoint to;
	struct policy_request req = {.dest.to = &to};
	struct err e;

	req.method = slice_cut(&line, ' ');
	req.target = slice_cut(&line, ' ');
	if (policy_parse(text, &p, &e) < 0 ||
	    (line.len > 0 && policy_add_allow(p, line, &e) < 0))
		return 0;
	AUTO(policy_freep) struct policy *again = reload(p);

	policy_advise(p, &advice);
	if (endpoint_parse(host, 443, &to, &e) < 0)
		return 0;
	req.tls = to.port != 80;

	struct decision first = checked_decision(p, &req);
	struct decision second = checked_decision(again, &req);

	REQUIRE(first.verdict.allow == second.verdict.allow &&
		first.nbindings == second.nbindings &&
		first.guarded == second.guarded);
	return 0;
}
