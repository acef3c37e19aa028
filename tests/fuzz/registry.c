/* Any bytes as an image's reference, and as a registry's challenge. */
#include "builder/registry/challenge.h"
#include "builder/registry/remote.h"
#include "fuzz/fuzz.h"

#define NOT_IN_A_URL "?#@%\\ \t\r\n"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct challenge c = {0};
	struct remote r;
	struct err e;

	challenge_read(slice_of(data, size), &c);
	REQUIRE(c.scheme == CHALLENGE_BEARER || c.realm[0] == '\0');
	if (remote_parse(slice_of(data, size), &r, &e) < 0)
		return 0;
	REQUIRE(strpbrk(r.registry, NOT_IN_A_URL "/") == NULL);
	REQUIRE(strpbrk(r.repository, NOT_IN_A_URL) == NULL);
	REQUIRE(strstr(r.repository, "..") == NULL);
	REQUIRE(strpbrk(remote_version(&r), NOT_IN_A_URL "/") == NULL);
	return 0;
}
