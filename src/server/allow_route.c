/* POST /v1/sandboxes/{id}:allow, which is `airlock allow` for a caller. */
#include "policy/widen.h"
#include "server/field.h"
#include "server/sandboxes.h"

/* Each costs a check of the whole policy, while other writers wait. */
#define HOSTS_MAX 8

/* NULL, for no policy, allows nothing. */
static int widen(struct call *c, const char **document, struct strings hosts)
{
	AUTO(policy_freep) struct policy *p = NULL;
	AUTO(buf_fini) struct buf text = buf_new(POLICY_BYTES_MAX);

	if (*document == NULL)
		p = policy_new();
	else if (policy_parse(slice_str(*document), &p, &c->error) < 0)
		return call_failed(c);
	for (size_t i = 0; i < hosts.n; i++)
		if (policy_widen(p, slice_str(hosts.items[i]), &c->error) < 0)
			return call_fail_field(
				c,
				c->error.code == ERR_DENIED ? API_CONFLICT
							    : API_INVALID,
				"hosts", "hosts[%zu]: %s", i, c->error.text);
	policy_write_json(p, &text);
	if (text.bad)
		return call_fail_field(c, API_INVALID, "hosts",
				       "the policy would be over %zu bytes",
				       text.cap);
	*document = arena_str(&c->arena, buf_slice(&text));
	return 0;
}

/* It builds on the policy that was last asked for, so none of two is lost. */
static int allow(struct call *c)
{
	struct sandbox_row wanted = *c->sandbox;
	struct operation_row *op = NULL;
	struct strings hosts = {0};

	if (field_strings(c, FIELD("hosts", true, 1, HOSTS_MAX), &hosts) < 0 ||
	    sandboxes_read_policy(c, &wanted) < 0 ||
	    widen(c, &wanted.policy, hosts) < 0)
		return -1;
	wanted.effective_policy = NULL;
	if (principal_admit_policy(c, &wanted) < 0)
		return -1;
	c->sandbox->repoliced |= !sandboxes_made_by_caller(c, c->sandbox);
	if (sandboxes_request(c, OPERATION_UPDATE,
			      sandboxes_write_update(&c->arena, &wanted),
			      &op) < 0)
		return -1;
	return call_answer(c, 202,
			   json_pack("{ss ss}", "operation_id", op->id,
				     "sandbox_id", op->sandbox_id));
}

static void carry_out(struct call *c)
{
	sandboxes_review(c->server, c->sandbox->id);
}

const struct route allow_routes[] = {
	{"POST", "/v1/sandboxes/{id}:allow", ACCESS_KEY, BODY_JSON,
	 .keyed_s = KEYED_DAY, .of_sandbox = true, .work = allow,
	 .then = carry_out},
	{0},
};
