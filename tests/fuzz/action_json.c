/* Any bytes as a host action's request: one that has a name is sound JSON. */
#include "wire/action_json.h"

#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice request = slice_of(data, size);
	char name[ACTION_NAME_LEN + 1];
	struct err e;

	if (action_json_name(request, name, &e) < 0)
		return 0;
	REQUIRE(action_name_check(slice_str(name), &e) == 0);
	REQUIRE(action_json_check(request, &e) == 0);
	/* Or it could not be put inside an event. */
	REQUIRE(slice_starts(slice_trim(request), S("{")) &&
		slice_ends(slice_trim(request), S("}")) &&
		!slice_has(request, '\0'));
	return 0;
}
