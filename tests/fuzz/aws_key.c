/* A secret's value. The parts of a key that passes can all go in a header. */
#include "crypto/aws_key.h"

#include "fuzz/fuzz.h"
#include "http/msg.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(aws_key_fini) struct aws_key key;
	struct err e;

	if (aws_key_parse(slice_of(data, size), &key, &e) < 0)
		return 0;
	REQUIRE(key.id.len > 0 && key.secret.len > 0);
	REQUIRE(key.id.len + key.secret.len + key.token.len < size);
	REQUIRE(http_is_value(key.id) && http_is_value(key.token));
	REQUIRE(!slice_has(key.id, '/') && !slice_has(key.id, ','));
	return 0;
}
