/*
 * What pip, npm and apt report. No URL that is passed on has a login, and
 * nothing could add a line to a file of settings, or end a quote in a policy.
 */
#include "command/indexes.h"
#include "fuzz/fuzz.h"

static bool has_any(struct slice text, const char *bytes)
{
	while (*bytes != '\0' && !slice_has(text, (uint8_t)*bytes))
		bytes++;
	return *bytes != '\0' || slice_has(text, '\0');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(indexes_fini) struct indexes list = {0};
	struct slice report = slice_of(data, size);

	indexes_read_pip(&list, report);
	indexes_read_npm(&list, report);
	indexes_read_apt(&list, report);
	for (size_t i = 0; i < list.count; i++) {
		struct url url;
		bool had_login;

		REQUIRE(!has_any(list.items[i].label, "\r\n="));
		if (!index_url(list.items[i].text, &list.arena, &url,
			       &had_login))
			continue;
		REQUIRE(had_login == slice_has(list.items[i].text, '@'));
		REQUIRE(!has_any(slice_str(url.to.host.text), "\r\n '@"));
		REQUIRE(!has_any(url.authority, "\r\n @"));
		REQUIRE(!has_any(url.path, "\r\n @?"));
	}
	return 0;
}
