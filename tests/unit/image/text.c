#include "image/names.h"
#include "unit/unit.h"

#define SHORT "sha256:0123456789ab"
#define LAYER SHORT "cdef0123456789abcdef0123456789abcdef0123456789abcdef"

TEST(labels_have_their_parts)
{
	static const struct {
		const char *text, *name, *tag, *digest;
	} cases[] = {
		{"app", "app", "", ""},
		{"App_1.x-y:3.11", "App_1.x-y", "3.11", ""},
		{"app@" SHORT, "app", "", SHORT},
		{"app:1@" LAYER, "app", "1", LAYER},
		{SHORT, "", "", SHORT},
		{"host:5000/a/b", "host:5000/a/b", "", ""},
		{"[::1]:5000/a:1", "[::1]:5000/a", "1", ""},
	};
	struct label label;
	struct err e;

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(label_parse(cases[i].text, &label, &e), 0);
		assert_string_equal(label.name, cases[i].name);
		assert_string_equal(label.tag, cases[i].tag);
		assert_string_equal(label.digest, cases[i].digest);
	}
}

TEST(other_labels_are_refused)
{
	static const char *const cases[] = {
		"",
		".",
		"..",
		":1",
		"a:",
		"a:..",
		"a:1:2",
		"a/",
		"a//b",
		"a/../b",
		"a/b:1/c",
		"a+b",
		"a@",
		"@sha256:0123456789ab",
		"a@sha256:0123",
		(LAYER "0"),
		"sha256:0123456789AB",
		"a\n",
		NAME_OF_STEPS,
	};
	struct label label;
	struct err e;

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		if (label_parse(cases[i], &label, &e) == 0)
			fail_msg("\"%s\" was taken", cases[i]);
}

/* Its digest names a template, so the text must never change. */
TEST(a_manifest_has_one_spelling)
{
	AUTO(buf_fini) struct buf text = buf_new(MANIFEST_TEXT_MAX);
	struct manifest m = {.workdir = "/app", .user = "", .step = true};
	struct err e;

	assert_int_equal(manifest_add_layer(&m, LAYER, &e), 0);
	assert_int_equal(manifest_set_env(&m, "AB=old", &e), 0);
	assert_int_equal(manifest_set_env(&m, "A=", &e), 0);
	assert_int_equal(manifest_set_env(&m, "AB=5%\nuser root", &e), 0);
	assert_int_equal(manifest_write(&m, &text, &e), 0);
	assert_slice(buf_slice(&text), "airlock template 1\n"
				       "layer " LAYER "\n"
				       "env AB=5%25%0auser root\n"
				       "env A=\n"
				       "workdir /app\n"
				       "kind step\n");
}

TEST(a_later_manifest_is_refused)
{
	AUTO(arena_fini) struct arena arena = {0};
	struct manifest m;
	struct err e;

	assert_int_equal(
		manifest_parse(S("airlock template 2\n"), &arena, &m, &e), -1);
	assert_contains(e.text, "later version");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(labels_have_their_parts),
		cmocka_unit_test(other_labels_are_refused),
		cmocka_unit_test(a_manifest_has_one_spelling),
		cmocka_unit_test(a_later_manifest_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
