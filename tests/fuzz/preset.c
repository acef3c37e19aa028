/*
 * Values of --with, one a line. What they make loads again, and under
 * github:OWNER/REPO no credential goes to a path that belongs to no repository.
 */
#include "base/mem.h"
#include "fuzz/fuzz.h"
#include "policy/policy.h"

static size_t bindings_for_account(const struct policy *p)
{
	const struct endpoint api = {{.text = "api.github.com"}, PORT_HTTPS};
	const struct policy_request req = {.dest.to = &api,
					   .tls = true,
					   .method = S("GET"),
					   .target = S("/user")};
	struct decision d;

	policy_decide(p, &req, &d);
	return d.nbindings;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_fini) struct buf text = buf_new(POLICY_TEXT_MAX);
	AUTO(policy_freep) struct policy *p = NULL;
	AUTO(policy_freep) struct policy *again = NULL;
	bool has_all_of_github = false;
	struct err e;

	REQUIRE(policy_parse(S("egress: {default_action: deny}"), &p, &e) == 0);
	for (struct slice rest = slice_of(data, size); rest.len > 0;) {
		AUTO(freep) char *given = slice_dup(slice_cut(&rest, '\n'));

		if (policy_add_preset(p, given, &e) < 0)
			return 0;
		has_all_of_github |= strcmp(given, "github") == 0;
	}
	policy_write_json(p, &text);
	REQUIRE(text.bad || policy_parse(buf_slice(&text), &again, &e) == 0);
	REQUIRE(bindings_for_account(p) == has_all_of_github);
	return 0;
}
