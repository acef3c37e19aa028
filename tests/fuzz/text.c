/* Any bytes through the encodings that keep text inert. */
#include "base/text.h"

#include "base/doc.h"
#include "fuzz/fuzz.h"

#define INPUT_MAX (64 * KIB)

static bool has_control(struct slice s)
{
	for (size_t i = 0; i < s.len; i++)
		if (s.ptr[i] < ' ' || s.ptr[i] == 0x7f)
			return true;
	return false;
}

static void check_printable(struct slice input)
{
	AUTO(buf_fini) struct buf once = buf_new(4 * input.len);
	AUTO(buf_fini) struct buf twice = buf_new(4 * input.len);

	text_printable(&once, input);
	text_printable(&twice, buf_slice(&once));
	REQUIRE(!once.bad && !has_control(buf_slice(&once)));
	REQUIRE(slice_eq(buf_slice(&once), buf_slice(&twice)));
}

/* libyaml refuses a few characters that JSON allows, but sees no structure. */
static void check_json(struct slice input)
{
	AUTO(buf_fini) struct buf json = buf_new(8 * INPUT_MAX);
	AUTO(arena_fini) struct arena arena = {0};
	const struct doc *list = NULL;
	struct err e;

	buf_str(&json, "[");
	text_json(&json, input);
	buf_str(&json, "]");
	REQUIRE(!json.bad && !has_control(buf_slice(&json)));
	if (doc_parse(buf_slice(&json), &arena, &list, &e) == 0)
		REQUIRE(list->count == 1 && list->first->kind == DOC_SCALAR);
	else
		REQUIRE(strstr(e.text, "NUL") != NULL ||
			strstr(e.text, "control characters") != NULL);
}

static void check_codecs(struct slice input)
{
	AUTO(buf_fini) struct buf encoded = buf_new(2 * INPUT_MAX);
	AUTO(buf_fini) struct buf decoded = buf_new(2 * INPUT_MAX);

	text_base64(&encoded, input);
	REQUIRE(text_unbase64(&decoded, buf_slice(&encoded)));
	REQUIRE(slice_eq(buf_slice(&decoded), input));
	buf_clear(&decoded);
	if (!text_unbase64(&decoded, input))
		buf_clear(&decoded);
	text_unpercent(&decoded, input);
	REQUIRE(buf_len(&decoded) <= 2 * input.len);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice input = slice_of(data, MIN(size, INPUT_MAX));

	check_printable(input);
	check_json(input);
	check_codecs(input);
	return 0;
}
