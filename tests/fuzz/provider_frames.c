/* Any bytes as a frame between the vault and a provider, either way. */
#include "fuzz/fuzz.h"
#include "wire/provider.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader r = rd_new(slice_of(data, size)), again = r;
	struct provider_request request;
	struct provider_answer answer;
	struct err e;

	if (provider_request_read(&r, &request, &e) == 0)
		REQUIRE(request.limit_ms > 0 &&
			request.limit_ms <= PROVIDER_MS);
	if (provider_answer_read(&again, &answer, &e) < 0)
		return 0;
	REQUIRE((answer.value.len > 0) != (answer.error.text[0] != '\0'));
	for (const char *c = answer.error.text; *c != '\0'; c++)
		REQUIRE(*c >= ' ' && *c <= '~');
	return 0;
}
