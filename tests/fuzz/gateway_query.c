/* A request's target, on a host whose key goes in a parameter that is ours. */
#include "base/text.h"
#include "fuzz/fuzz.h"
#include "gateway/request.h"

#define POLICY                                                                 \
	"{egress: {default_action: allow}, tls_interception: on, "             \
	"network_credential_rules: [{rule_id: r, destination: {exact_host: "   \
	"a.com}, supported_http_methods: [GET], credential_query_bindings: "   \
	"[{parameter_name: appid, credential_reference_id: k}]}]}"

/* As a server that splits at this separator would read it. */
static bool has_parameter(struct slice query, uint8_t separator)
{
	while (query.len > 0) {
		struct slice pair = slice_cut(&query, separator);
		AUTO(buf_fini) struct buf name = buf_new(pair.len);

		text_unpercent(&name, slice_cut(&pair, '='));
		if (slice_eq_nocase(buf_slice(&name), S("appid")))
			return true;
	}
	return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct treatment t = {.narrowed = true,
					   .carries_secret = true};
	static const struct host host = {.text = "a.com"};
	static struct policy *p;
	struct slice sent = slice_of(data, size);
	AUTO(http_msg_fini) struct http_msg m = {.target = sent};
	struct err e;

	REQUIRE(p != NULL || policy_parse(S(POLICY), &p, &e) == 0);
	request_clean(&m, &t, p, &host, NULL);

	struct slice query = m.target;

	REQUIRE(slice_eq(slice_cut(&query, '?'), slice_cut(&sent, '?')));
	REQUIRE(!has_parameter(query, '&') && !has_parameter(query, ';'));
	return 0;
}
