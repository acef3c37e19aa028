/* What a keeper is told, and with it the parser of every setting. */
#include "fuzz/fuzz.h"
#include "sandbox/spec.h"

/* Decodes bytes, and encodes the result. */
static bool rewrite(struct slice bytes, struct buf *out)
{
	static const struct endpoint to = {{.text = "api.example.com"}, 443};
	AUTO(spec_fini) struct spec spec = {0};
	struct err e;

	spec_init(&spec);
	if (spec_decode(&spec, bytes, &e) < 0)
		return false;
	struct net_route route = net_route(&spec.settings.net, &to);
	REQUIRE(route.target.port != 0);
	REQUIRE(route.vouched || host_eq(&route.target.host, &to.host));
	REQUIRE(spec.resident || spec.argv.items[spec.argv.n] == NULL);
	spec_encode(&spec, out);
	REQUIRE(out->mem != NULL && !out->bad);
	return true;
}

static void bind_pooled(struct slice binding)
{
	AUTO(spec_fini) struct spec spec = {0};
	struct err e;

	spec_init(&spec);
	spec.pooled = true;
	if (spec_bind(&spec, binding, &e) < 0) {
		REQUIRE(spec.pooled && spec.policy.len == 0);
		return;
	}
	REQUIRE(!spec.pooled && spec.tenant == NULL && spec.incarnation > 0);
	REQUIRE(spec_bind(&spec, binding, &e) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_fini) struct buf once = buf_new(SPEC_MAX);
	AUTO(buf_fini) struct buf twice = buf_new(SPEC_MAX);

	bind_pooled(slice_of(data, size));
	if (rewrite(slice_of(data, size), &once)) {
		REQUIRE(rewrite(buf_slice(&once), &twice));
		REQUIRE(slice_eq(buf_slice(&once), buf_slice(&twice)));
	}
	return 0;
}
