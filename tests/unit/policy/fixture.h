/* What the policy's unit tests share. */
#pragma once

#include "policy/policy.h"
#include "unit/unit.h"

/* Pieces of documents, in YAML's flow style. */
#define EGRESS(action, lists)                                                  \
	"egress: {default_action: " action ", " lists "}\n"
#define ALLOW(entries) EGRESS("deny", "allow: [" entries "]")
#define DENY(entries) EGRESS("allow", "deny: [" entries "]")
#define OPENED "tls_interception: on\n"
#define EXEMPT(entries) "tls_interception_exemptions: [" entries "]\n"
#define RULES(rules) "network_credential_rules: [" rules "]\n"
#define RULE(id, destination, bindings, methods, more)                         \
	"{rule_id: " id ", destination: {" destination                         \
	"}, credential_header_bindings: [" bindings                            \
	"], supported_http_methods: [" methods "], " more "},"
#define BINDING(header, secret, more)                                          \
	"{header_name: " header ", credential_reference_id: " secret ", " more \
	"},"

static inline struct policy *load(const char *text)
{
	struct policy *p = NULL;
	struct err e;

	if (policy_parse(slice_str(text), &p, &e) < 0)
		fail_msg("%s\n%s", text, e.text);
	return p;
}

static inline char *normal_form(const struct policy *p)
{
	AUTO(buf_fini) struct buf json = buf_new(POLICY_TEXT_MAX);

	policy_write_json(p, &json);
	assert_false(json.bad);
	return slice_dup(buf_slice(&json));
}

static inline struct endpoint endpoint_of(const char *text)
{
	struct endpoint to;
	struct err e;

	if (endpoint_parse(slice_str(text), 443, &to, &e) < 0)
		fail_msg("%s", e.text);
	return to;
}

/* Port 80 is plain HTTP, and every other is TLS. claimed may be NULL. */
static inline struct decision decide_as(const struct policy *p,
					const char *host, const char *claimed,
					const char *method, const char *target)
{
	struct endpoint to = endpoint_of(host);
	struct endpoint name = endpoint_of(claimed != NULL ? claimed : host);
	struct policy_request req = {
		.dest = {&to, claimed != NULL ? &name.host : NULL},
		.tls = to.port != 80,
		.method = slice_str(method),
		.target = slice_str(target),
	};
	struct decision d;

	policy_decide(p, &req, &d);
	return d;
}

static inline struct decision decide(const struct policy *p, const char *host,
				     const char *method, const char *target)
{
	return decide_as(p, host, NULL, method, target);
}

static inline struct admission admit(const struct policy *p, const char *host,
				     const char *claimed)
{
	struct endpoint to = endpoint_of(host);
	struct endpoint name = endpoint_of(claimed != NULL ? claimed : host);
	struct destination d = {&to, claimed != NULL ? &name.host : NULL};
	struct admission a;

	policy_admit(p, d, &a);
	return a;
}

/* A number below n, from a sequence that depends only on the seed. */
static inline size_t pick(uint64_t *seed, size_t n)
{
	*seed = *seed * 6364136223846793005U + 1442695040888963407U;
	return (size_t)(*seed >> 33) % n;
}

#define PICK(seed, array) ((array)[pick(seed, ARRAY_LEN(array))])
