/* A checkout's git settings. What has been cleaned is clean, and stays so. */
#include "fuzz/fuzz.h"
#include "workspace/git_config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_fini) struct buf once = buf_new(GIT_CONFIG_MAX);
	AUTO(buf_fini) struct buf twice = buf_new(GIT_CONFIG_MAX);

	git_config_clean(slice_of(data, size), &once);
	if (once.bad)
		return 0;
	REQUIRE(!git_config_clean(buf_slice(&once), &twice));
	REQUIRE(slice_eq(buf_slice(&once), buf_slice(&twice)));
	return 0;
}
