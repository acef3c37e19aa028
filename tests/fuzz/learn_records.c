/*
 * Requests as "METHOD HOST PATH STAND-INS", one to a line. Whatever they are,
 * the policy that is learned loads, and allows each that was taken in.
 */
#include "fuzz/fuzz.h"
#include "learn/compose.h"

#define REQUESTS_MAX 256

static struct audit_record next_record(struct slice *rest)
{
	struct slice line = slice_cut(rest, '\n');
	struct audit_record r = {
		.kind = AUDIT_HTTP, .verdict = AUDIT_ALLOW, .port = PORT_HTTPS};

	r.method = slice_cut(&line, ' ');
	r.host = slice_cut(&line, ' ');
	r.path = slice_head(slice_cut(&line, ' '), AUDIT_TEXT_MAX);
	r.stand_ins = line;
	return r;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(usage_fini) struct usage u = {0};
	AUTO(policy_freep) struct policy *p = NULL;
	bool taken[REQUESTS_MAX];
	struct slice rest = slice_of(data, size);
	size_t n = 0;
	struct err e;

	while (rest.len > 0 && n < ARRAY_LEN(taken)) {
		uint64_t unfit = u.unfit;
		struct audit_record r = next_record(&rest);

		REQUIRE(usage_add(&u, &r, NULL, &e) == 0);
		taken[n++] = u.unfit == unfit;
	}
	REQUIRE(compose_policy(&u, &p, &e) == 0);
	rest = slice_of(data, size);
	for (size_t i = 0; i < n; i++) {
		struct audit_record r = next_record(&rest);
		struct endpoint to = {.port = PORT_HTTPS};
		struct policy_request request = {{&to}, true, r.method, r.path};
		struct decision d;

		if (!taken[i])
			continue;
		REQUIRE(host_parse(r.host, &to.host, &e) == 0);
		policy_decide(p, &request, &d);
		REQUIRE(d.verdict.allow);
	}
	return 0;
}
