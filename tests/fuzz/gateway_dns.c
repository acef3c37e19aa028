/* A guest's lookup, whose reply must fit a datagram and name a valid host. */
#include "fuzz/fuzz.h"
#include "gateway/dns.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t room[DNS_REPLY_MAX];
	struct buf reply = buf_over(room, sizeof(room));
	struct dns_query query, echo;
	struct host again;
	struct err e;

	if (!dns_parse(slice_of(data, size), &query))
		return 0;
	dns_reply(&query, 1, &reply);
	REQUIRE(!reply.bad);
	/* Or two gateways could be made to talk for ever. */
	REQUIRE(!dns_parse(buf_slice(&reply), &echo));
	if (query.code != DNS_OK)
		return 0;
	REQUIRE(host_parse(slice_str(query.name.text), &again, &e) == 0);
	REQUIRE(!again.is_addr && host_eq(&again, &query.name));
	return 0;
}
