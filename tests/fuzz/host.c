/* Any bytes as an endpoint and as a range: what parses has one spelling. */
#include <arpa/inet.h>

#include "base/cidr.h"
#include "fuzz/fuzz.h"

static void check_endpoint(struct slice input)
{
	char text[ENDPOINT_TEXT_SIZE];
	struct endpoint to, again;
	struct in_addr lenient;
	struct err e;

	if (endpoint_parse(input, 443, &to, &e) < 0)
		return;
	REQUIRE(!slice_has(input, '\0') && !slice_has(input, '\n') &&
		!slice_has(input, '\r'));
	REQUIRE(strspn(to.host.text,
		       "abcdefghijklmnopqrstuvwxyz0123456789-.:") ==
		strlen(to.host.text));
	/* No resolver may take for an address what was judged as a name. */
	REQUIRE(to.host.is_addr || inet_aton(to.host.text, &lenient) == 0);
	endpoint_format(&to, text);
	REQUIRE(endpoint_parse(slice_str(text), 0, &again, &e) == 0);
	REQUIRE(to.port != 0 && endpoint_eq(&to, &again) &&
		to.host.is_addr == again.host.is_addr);
}

static void check_range(struct slice input)
{
	char text[CIDR_TEXT_SIZE];
	struct cidr range, again;
	struct addr written;
	struct err e;

	if (cidr_parse(input, &range, &e) < 0)
		return;
	REQUIRE(addr_parse(slice_cut(&input, '/'), &written));
	REQUIRE(cidr_contains(&range, &written));
	cidr_format(&range, text);
	REQUIRE(cidr_parse(slice_str(text), &again, &e) == 0);
	REQUIRE(memcmp(&range, &again, sizeof(range)) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_endpoint(slice_of(data, size));
	check_range(slice_of(data, size));
	return 0;
}
