/* Any bytes as JSON: what jansson reads, we read, and to the same strings. */
#include "base/json_scan.h"

#include <jansson.h>

#include "fuzz/fuzz.h"

static void compare(struct slice ours, json_t *theirs)
{
	AUTO(buf_fini) struct buf text = buf_new(ours.len);
	struct slice key, value;
	size_t n = 0;

	REQUIRE(jscan_is_object(ours) == json_is_object(theirs) &&
		jscan_is_array(ours) == json_is_array(theirs) &&
		jscan_string(&text, ours) == json_is_string(theirs));
	REQUIRE(slice_eq(buf_slice(&text),
			 slice_of(json_string_value(theirs),
				  json_string_length(theirs))));
	for (; jscan_next(&ours, &key, &value); n++) {
		buf_clear(&text);
		compare(value,
			jscan_string(&text, key)
				? json_object_getn(
					  theirs,
					  (const char *)buf_slice(&text).ptr,
					  buf_len(&text))
				: json_array_get(theirs, n));
	}
	REQUIRE(n == json_object_size(theirs) + json_array_size(theirs));
}

static bool may_be_deep(struct slice text)
{
	size_t brackets = 0;

	for (size_t i = 0; i < text.len; i++)
		brackets += text.ptr[i] == '[' || text.ptr[i] == '{';
	return brackets > JSCAN_DEPTH_MAX;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice text = slice_of(data, size), ours = jscan_value(text);
	json_auto_t *theirs = json_loadb((const char *)data, size,
					 JSON_DECODE_ANY | JSON_ALLOW_NUL |
						 JSON_REJECT_DUPLICATES,
					 NULL);

	jscan_get(text, "a");
	/* jansson overlooks a NUL after a number or a word. */
	if (theirs == NULL || slice_has(text, '\0') ||
	    (ours.len == 0 && may_be_deep(text)))
		return 0;
	REQUIRE(ours.len > 0);
	compare(ours, theirs);
	return 0;
}
