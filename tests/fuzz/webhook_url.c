/* Any bytes as a webhook's URL: what parses is safe in a request's head. */
#include <arpa/inet.h>

#include "fuzz/fuzz.h"
#include "http/msg.h"
#include "server/tasks/webhook.h"

static bool is_one_word(struct slice s)
{
	return http_is_value(s) && !slice_has(s, ' ') && !slice_has(s, '\t');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct url url;
	struct in_addr lenient;
	struct err e;

	if (webhook_url_parse(slice_of(data, size), &url, &e) < 0)
		return 0;
	REQUIRE(url.authority.len > 0 && is_one_word(url.authority));
	REQUIRE(slice_starts(url.path, S("/")) && is_one_word(url.path));
	REQUIRE(is_one_word(url.query) && url.to.port != 0);
	REQUIRE(url.to.host.is_addr ||
		inet_aton(url.to.host.text, &lenient) == 0);
	return 0;
}
