/* What /proc may say of processes that name themselves. */
#include "fuzz/fuzz.h"
#include "guest/usage.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct guest_usage usage = {0};

	usage_add_process(&usage, slice_of(data, size));
	usage_add_socket(&usage, slice_of(data, size));
	REQUIRE(usage.connections <= 1);
	return 0;
}
