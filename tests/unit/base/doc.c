/* JSON and YAML, as people save them and as they get them wrong. */
#include "base/doc.h"

#include "base/buf.h"
#include "unit/unit.h"

// NOLINTNEXTLINE(misc-no-recursion): no deeper than DOC_DEPTH_MAX
static void outline(const struct doc *d, struct buf *out)
{
	if (d->key != NULL)
		buf_printf(out, "%s=", d->key);
	if (d->kind == DOC_NULL || d->kind == DOC_SCALAR) {
		if (d->kind == DOC_NULL)
			buf_str(out, "nil ");
		else
			buf_printf(out, "'%s' ", d->text);
		return;
	}
	buf_str(out, d->kind == DOC_MAP ? "{" : "[");
	for (const struct doc *n = d->first; n != NULL; n = n->next)
		outline(n, out);
	buf_str(out, d->kind == DOC_MAP ? "}" : "]");
}

static const struct doc *parse(struct slice text, struct arena *arena)
{
	const struct doc *root = NULL;
	struct err e;

	if (doc_parse(text, arena, &root, &e) < 0)
		fail_msg("%.*s\n%s", SLICE_FMT(text), e.text);
	return root;
}

static void expect_tree(struct slice text, const char *expected)
{
	AUTO(arena_fini) struct arena arena = {0};
	AUTO(buf_fini) struct buf out = buf_new(KIB);

	outline(parse(text, &arena), &out);
	assert_slice(buf_slice(&out), expected);
}

static void expect_refusal(struct slice text, enum err_code code,
			   const char *message)
{
	AUTO(arena_fini) struct arena arena = {0};
	const struct doc *root = NULL;
	struct err e;

	if (doc_parse(text, &arena, &root, &e) == 0)
		fail_msg("accepted: %.*s", SLICE_FMT(slice_head(text, 200)));
	assert_contains(e.text, message);
	assert_int_equal(e.code, code);
}

TEST(every_way_of_saving_reads_the_same)
{
	static const char *const cases[] = {
		"a:\n  b: [1]\n  c: x\n",
		"\ufeffa:\r\n  b: [1]\r\n  c: x",
		"a:\r  b: [1]\r  c: x\r",
		"a:\n\tb:\n\t\t- 1\n\tc:\tx\n",
		"a:\n  b:\n  -\t1\n\t\n  c: x  # why\n",
		"---\na: {b: [1], c: 'x'}\n---\n",
		"{\"a\":{\"b\":[1],\"c\":\"\\u0078\"}}",
		"\ufeff{\r\n\t\"a\":\t{\"b\": [1,], \"c\": \"x\"}\r\n}\r\n",
		"// it's JSON\r{/* \"\n */ \"a\": {\"b\": [1], // one\n\"c\": \"x\"}}",
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		expect_tree(slice_str(cases[i]), "{a={b=['1' ]c='x' }}");
}

TEST(text_keeps_its_meaning)
{
	static const struct {
		struct slice text;
		const char *tree;
	} cases[] = {
		{S_INIT(""), "nil "},
		{S_INIT("[no, 1.10, 0443, ~, 'null', '']"),
		 "['no' '1.10' '0443' nil 'null' '' ]"},
		{S_INIT("[\"a // b /* c */ #d\", \"\\/\\\"\"]"),
		 "['a // b /* c */ #d' '/\"' ]"},
		{S_INIT("[https://a.com/*/b]"), "['https://a.com/*/b' ]"},
		{S_INIT("[\"\\ud83d\\udd11\", \"\\\\ud83d\"]"),
		 "['\U0001f511' '\\ud83d' ]"},
		{S_INIT("[&x {a: 1}, *x]"), "[{a='1' }{a='1' }]"},
		/* UTF-16, with a byte order mark and without. */
		{S_INIT("\xff\xfez\0\xe9\0\x3d\xd8\x11\xdd"),
		 "'z\u00e9\U0001f511' "},
		{S_INIT("\xfe\xff\0z\x20\xac"), "'z\u20ac' "},
		{S_INIT("y\0z\0"), "'yz' "},
		{S_INIT("\0y\0z"), "'yz' "},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		expect_tree(cases[i].text, cases[i].tree);
}

TEST(a_mistake_gets_its_line_and_a_remedy)
{
	static const struct {
		struct slice text;
		const char *line, *remedy;
	} cases[] = {
		{S_INIT("a: 1\nb: 2\na: 3"),
		 "line 3: a: duplicate key, first on line 1", "merge"},
		{S_INIT("/*\r\r*/{\"a\": 1, \"\\u0061\": 2}"), "line 3",
		 "duplicate"},
		{S_INIT("a: 1\r\n b: 2"), "line 2", "check the indentation"},
		{S_INIT("# \u201cok\u201d\nb: c: d"), "line 2",
		 "check the indentation"},
		{S_INIT("{\"a\": 1\n\"b\": 2}"), "line 2", "missing comma"},
		{S_INIT("a: 1\nb: \"x\n"), "from line 2", "quotes"},
		{S_INIT("a:\n- *.a.com"), "line 2", "quote a value"},
		{S_INIT("a: 1\rb: caf\xe9 x"), "line 2",
		 "save the file as UTF-8"},
		{S_INIT("\xff\xfez\0\n\0\x3d\xd8"), "line 2", "broken UTF-16"},
		{S_INIT("a: \"\\0\""), "line 1", "NUL"},
		{S_INIT("a: 1\n---\nb: 2"), "line 3", "second document"},
		{S_INIT("a: !!binary AA=="), "line 1", "tags"},
		{S_INIT("a: &x [*x]"), "line 1", "its own anchor"},
		{S_INIT("[a]: 1"), "line 1", "plain text"},
		{S_INIT("```yaml\na: 1\n```"), "line 1", "code fence"},
		{S_INIT("a: 1\nb:\u00a02\nc: 3"), "line 2", "no-break"},
		{S_INIT("a:\n  b:\n\tc: 1"), "line 3", "width of a tab"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		expect_refusal(cases[i].text, ERR_INVALID, cases[i].line);
		expect_refusal(cases[i].text, ERR_INVALID, cases[i].remedy);
	}
}

static void repeat(struct buf *out, const char *piece, size_t count)
{
	while (count-- > 0)
		buf_str(out, piece);
}

TEST(size_depth_and_aliases_are_bounded)
{
	AUTO(buf_fini) struct buf text = buf_new(2 * DOC_TEXT_MAX);
	AUTO(arena_fini) struct arena arena = {0};

	repeat(&text, "- ", DOC_DEPTH_MAX);
	assert_int_equal(parse(buf_slice(&text), &arena)->kind, DOC_LIST);
	repeat(&text, "- ", 1);
	expect_refusal(buf_slice(&text), ERR_LIMIT, "levels deep");

	buf_clear(&text);
	buf_str(&text, "- &a0 x\n");
	for (int i = 0; i < 25; i++)
		buf_printf(&text, "- &a%d [*a%d, *a%d]\n", i + 1, i, i);
	expect_refusal(buf_slice(&text), ERR_LIMIT, "each use of an alias");

	buf_clear(&text);
	repeat(&text, "- &a x\n", 300);
	expect_refusal(buf_slice(&text), ERR_LIMIT, "anchors");

	repeat(&text, "        ", DOC_TEXT_MAX / 8);
	expect_refusal(buf_slice(&text), ERR_LIMIT, "larger than");
}

TEST(values_are_read_as_their_reader_asks)
{
	AUTO(arena_fini) struct arena arena = {0};
	const struct doc *root = parse(
		S("good: [443, '443', 443.0]\nbad: [0443, 443.5, -1, 0, 65536, []]\n"
		  "flags: [ON, no, maybe]\nblank:\n"),
		&arena);
	const struct doc *flag = doc_first(doc_get(root, "flags"));
	const struct doc *n = NULL;
	uint64_t number = 0;
	bool on = false;
	struct err e;

	for (n = doc_first(doc_get(root, "good")); n != NULL; n = n->next) {
		assert_int_equal(doc_uint(n, 1, UINT16_MAX, &number, &e), 0);
		assert_int_equal(number, 443);
	}
	for (n = doc_first(doc_get(root, "bad")); n != NULL; n = n->next)
		assert_int_equal(doc_uint(n, 1, UINT16_MAX, &number, &e), -1);
	assert_string_equal(
		e.text,
		"line 2: bad[5]: expected a single value, but found a list");
	assert_true(doc_bool(flag, &on, &e) == 0 && on);
	assert_true(doc_bool(flag->next, &on, &e) == 0 && !on);
	assert_int_equal(doc_bool(flag->next->next, &on, &e), -1);
	assert_int_equal(doc_require(root, "blank", &n, &e), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_way_of_saving_reads_the_same),
		cmocka_unit_test(text_keeps_its_meaning),
		cmocka_unit_test(a_mistake_gets_its_line_and_a_remedy),
		cmocka_unit_test(size_depth_and_aliases_are_bounded),
		cmocka_unit_test(values_are_read_as_their_reader_asks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
