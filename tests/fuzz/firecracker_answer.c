/* Any bytes as Firecracker's answer: only a 2xx succeeds, and no text bites. */
#include "fuzz/fuzz.h"
#include "runtime/firecracker/answer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice in = slice_head(slice_of(data, size), ANSWER_MAX);
	struct err e = {0};

	if (firecracker_answer(in, &e) > 0)
		REQUIRE(slice_holds(in, S("HTTP/1.1 204")));
	struct slice body;
	if (firecracker_answer_body(in, &body, &e) > 0)
		REQUIRE(slice_holds(in, S("HTTP/1.1 200")) &&
			slice_ends(in, body));
	for (const char *c = e.text; *c != '\0'; c++)
		REQUIRE((uint8_t)*c >= ' ');
	return 0;
}
