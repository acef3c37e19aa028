/*
 * A request's head in HTTP/1.1, and then its body, through all that reads one
 * for AWS: the claim, the host's name, the search for minting, and the signer.
 */
#include "crypto/sigv4.h"
#include "fuzz/fuzz.h"
#include "gateway/aws/claim.h"
#include "gateway/aws/error.h"
#include "gateway/aws/minting.h"
#include "http/h1_parse.h"
#include "policy/aws_host.h"

#define POLICY                                                                  \
	"{egress: {default_action: allow}, tls_interception: on, "              \
	"network_credential_rules: [{rule_id: r, destination: {wildcard_host: " \
	"'*.amazonaws.com'}, supported_http_methods: [GET, POST, PUT], "        \
	"aws_sigv4: {credential_reference_id: k, services: ['*'], "             \
	"regions: ['*'], allow_minting: ['sts:AssumeRole']}}]}"

static const struct policy *policy(void)
{
	static struct policy *p;
	struct err e;

	REQUIRE(p != NULL || policy_parse(S(POLICY), &p, &e) == 0);
	return p;
}

/* The wildcard signs only for the service that the name gives. */
static void check_host(const struct http_msg *head, struct aws_scope scope)
{
	struct endpoint to;
	struct decision d;
	struct err e;

	if (endpoint_parse(http_value(head, S("host")), 443, &to, &e) < 0)
		return;

	struct policy_request req = {
		{&to}, true, head->method, head->target, scope};
	struct aws_host host = aws_host_read(slice_str(to.host.text));

	policy_decide(policy(), &req, &d);
	REQUIRE(d.nbindings == 0 ||
		(host.is_endpoint && slice_eq(host.service, scope.service)));
}

static void on_head(UNUSED struct http_stream *s, const struct http_msg *head)
{
	for (size_t i = 0; i < head->nfields; i++)
		REQUIRE(http_is_value(head->fields[i].value));
}

static bool on_body(UNUSED struct http_stream *s, struct slice data)
{
	REQUIRE(slice_holds(data, S("airlock: ")));
	return true;
}

static void check_minting(const struct http_msg *head, struct slice service,
			  struct slice body)
{
	static const struct http_stream_ops ops = {.send_head = on_head,
						   .send_body = on_body,
						   .send_end = on_head};
	struct aws_minting m = {policy_binding(policy(), 0), service, head,
				body};
	struct refusal why;

	if (aws_minting_check(&m, &why) < 0) {
		aws_error_send(&(struct http_stream){.ops = &ops}, head,
			       service, &why);
		return;
	}
	REQUIRE(m.allowed[0] == '\0' ||
		slice_eq_nocase(slice_str(m.allowed), S("sts:AssumeRole")));
	REQUIRE(!slice_eq(service, S("sts")) ||
		!(slice_holds(body, S("&Action=GetSessionToken&")) ||
		  slice_holds(head->target, S("?a&Action=GetSessionToken&"))));
}

static void check_signing(struct http_msg *head, struct aws_scope scope)
{
	static const struct aws_key key = {S_INIT("id"), S_INIT("secret")};
	AUTO(sigv4_freep)
	struct sigv4 *s = sigv4_new(&key, scope.region, scope.service, 0);
	AUTO(buf_fini) struct buf value = buf_new(2 * HTTP_HEAD_MAX);
	struct sigv4_field *fields =
		arena_alloc(&head->arena, head->nfields + 1, sizeof(*fields));

	for (size_t i = 0; i < head->nfields; i++)
		fields[i] = (struct sigv4_field){head->fields[i].name,
						 head->fields[i].value};
	sigv4_sign(s,
		   &(struct sigv4_request){head->method, head->target, fields,
					   head->nfields,
					   S("UNSIGNED-PAYLOAD")},
		   &value);
	REQUIRE(!value.bad && http_is_value(buf_slice(&value)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(h1_parser_fini) struct h1_parser p;
	struct slice in = slice_of(data, size);
	struct err e;

	h1_parser_init(&p, false);
	if (h1_parse(&p, &in, &e) != H1_HEAD)
		return 0;

	struct aws_claim claim = aws_claim_read(&p.msg);

	check_host(&p.msg, claim.scope);
	aws_claim_remove(&p.msg);
	REQUIRE(!http_next(&p.msg, S("authorization"), NULL));
	check_minting(&p.msg, claim.scope.service, in);
	if (claim.signer == AWS_STAND_IN)
		check_signing(&p.msg, claim.scope);
	return 0;
}
