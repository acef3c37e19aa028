#include "builder/dockerfile/expand.h"
#include "builder/dockerfile/ignore.h"
#include "builder/dockerfile/parse.h"
#include "unit/unit.h"

static void describe(const struct step *s, struct buf *out)
{
	buf_printf(out, "%u %s", s->line, s->keyword);
	for (size_t i = 0; i < s->flags.n; i++)
		buf_printf(out, " {%s}", s->flags.items[i]);
	for (size_t i = 0; s->is_list && i < s->list.n; i++)
		buf_printf(out, " [%s]", s->list.items[i]);
	if (!s->is_list)
		buf_printf(out, " (%s)", s->text);
	for (size_t i = 0; i < s->ndocuments; i++)
		buf_printf(out, " <%s>", s->documents[i].body);
	buf_str(out, ";");
}

TEST(steps)
{
	static const char *const cases[][2] = {
		{"\n  from a\n# b\nRUN c # d", "2 FROM (a);4 RUN (c # d);"},
		{"RUN a\\ \t\n\n # b\n c\\", "1 RUN (a c);"},
		{"# syntax=x\n#Escape = `\nRUN a\\\nRUN b`\nc",
		 "3 RUN (a\\);4 RUN (bc);"},
		{"# a\n# escape=`\nRUN b`", "3 RUN (b`);"},
		{"COPY --a=\"b c\" --d -- --e f",
		 "1 COPY {a=\"b c\"} {d} (--e f);"},
		{"RUN [\"a\\tb\", \"\"]", "1 RUN [a\tb] [];"},
		{"RUN a\vb \f", "1 RUN (a\vb \f);"},
		{"RUN [ -e a ]\nRUN [\"a\", 1]",
		 "1 RUN ([ -e a ]);2 RUN ([\"a\", 1]);"},
		{"RUN a 3<<-\"B\"\n\t# c\\\n\n\tB\nUSER d",
		 "1 RUN (a 3<<-\"B\") <# c\\\n\n>;5 USER (d);"},
		{"RUN a <<<b '<<c' $((1 << 2))",
		 "1 RUN (a <<<b '<<c' $((1 << 2)));"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(dockerfile_fini) struct dockerfile file = {0};
		AUTO(buf_fini) struct buf text = buf_new(KIB);
		struct err e;

		assert_int_equal(
			dockerfile_parse(slice_str(cases[i][0]), &file, &e), 0);
		for (size_t n = 0; n < file.nsteps; n++)
			describe(&file.steps[n], &text);
		assert_slice(buf_slice(&text), cases[i][1]);
	}
}

TEST(expansion)
{
	static const char *const cases[][2] = {
		{"$A-${A}b$Ab", "1-1b"},
		{"'$A' \"$A '\\\"\\n\" \\$A\\ $", "$A 1 '\"\\n $A $"},
		{"${EMPTY:-a}${EMPTY-b}${NONE-c}${A:-d}", "ac1"},
		{"${EMPTY:+a}${EMPTY+b}${NONE+c}${A:+d}", "bd"},
		{"${NONE:-${ARG:+\"}\"}}${A:?no}", "}1"},
		{"$RAW", "'$A'"},
		{"${NONE?why}", NULL},
		{"${A%b}", NULL},
		{"${}", NULL},
		{"${A:-b", NULL},
		{"\"a", NULL},
	};
	const struct strings env = {
		(const char *[]){"A=1", "EMPTY=", "RAW='$A'"}, 3};
	const struct strings args = {(const char *[]){"A=hidden", "ARG=2"}, 2};
	AUTO(arena_fini) struct arena arena = {0};
	struct scope scope = {&env, &args, '\\', &arena, &(size_t){0}};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		const char *out = NULL;
		struct err e;
		int result =
			expand_word(&scope, slice_str(cases[i][0]), &out, &e);

		assert_int_equal(result, cases[i][1] != NULL ? 0 : -1);
		if (result == 0)
			assert_string_equal(out, cases[i][1]);
	}
}

TEST(ignore_rules)
{
	static const struct {
		const char *rules, *path;
		bool covered;
	} cases[] = {
		{"*.o", "a.o", true},
		{"*.o", "d/a.o", false},
		{"*", ".env", true},
		{"*", "", false},
		{" ./d/ ", "d/e/f", true},
		{"d", "de", false},
		{"**/a", "a", true},
		{"**.o", "d/e/a.o", true},
		{"a/**/b/c", "a/b/x/b/c/d", true},
		{"a/**/b/c", "a/b/x/c", false},
		{"a/**", "a", false},
		{"a/**", "a/b", true},
		{"*.md\n!R*.md", "README.md", false},
		{"*.md\n!R*.md\nREADME.*", "README.md", true},
		{"#a", "#a", false},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(ignore_fini) struct ignore ig = {0};

		ignore_read(&ig, slice_str(cases[i].rules));
		if (ignore_covers(&ig, cases[i].path) != cases[i].covered)
			fail_msg("%s on %s", cases[i].rules, cases[i].path);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(steps),
		cmocka_unit_test(expansion),
		cmocka_unit_test(ignore_rules),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
