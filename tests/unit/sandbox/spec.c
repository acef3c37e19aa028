#include "sandbox/spec.h"

#include "unit/in_scratch.h"

#define SPEC(name)                                                             \
	AUTO(spec_fini) struct spec name = {0};                                \
	spec_init(&(name))

#define ROOT                                                                   \
	"-----BEGIN CERTIFICATE-----\nUk9PVA==\n-----END CERTIFICATE-----\n"
#define KEY "-----BEGIN PRIVATE KEY-----\nS0VZ\n-----END PRIVATE KEY-----\n"

TEST(a_mount_is_read_only_unless_it_says_otherwise)
{
	static const struct {
		const char *text, *target; /* NULL for the source's own path */
		bool writable;
	} cases[] = {
		{"data", NULL, false},	      {"./data/:rw", NULL, true},
		{"link:ro", NULL, false},     {"data:/in", "/in", false},
		{"link:/in:rw", "/in", true}, {"data:/rw", "/rw", false},
	};
	struct err e;
	SPEC(s);

	assert_return_code(mkdir("data", 0700), 0);
	assert_return_code(symlink("data", "link"), 0);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		const struct runtime_mount *m = &s.mounts[i];

		assert_return_code(spec_add_mount(&s, cases[i].text, &e), 0);
		assert_string_equal(m->source, in_scratch("data"));
		assert_string_equal(m->target, cases[i].target ?: m->source);
		assert_int_equal(m->writable, cases[i].writable);
	}
	assert_return_code(spec_add_mount(&s, in_scratch("link"), &e), 0);
	assert_string_equal(s.mounts[s.nmounts - 1].target, in_scratch("link"));
}

TEST(a_bad_mount_is_refused)
{
	static const char *const malformed[] = {
		"",	":/in",	    ":rw",     ".:",
		".:in", ".:/in:RW", ".:/in:z", ".:rw:/in"};
	struct err e;
	SPEC(s);

	for (size_t i = 0; i < ARRAY_LEN(malformed); i++) {
		assert_int_equal(spec_add_mount(&s, malformed[i], &e), -1);
		assert_contains(e.text, "SRC[:DST][:rw]");
	}
	assert_int_equal(spec_add_mount(&s, "absent:/in", &e), -1);
	assert_contains(e.text, "absent: No such file");
	while (spec_add_mount(&s, ".", &e) == 0)
		continue;
	assert_int_equal(e.code, ERR_LIMIT);
	assert_int_equal(s.nmounts, RUNTIME_MOUNTS_MAX);
}

TEST(a_bad_variable_is_not_quoted)
{
	struct err e;
	SPEC(s);

	assert_int_equal(spec_add_env(&s, "=canary", &e), -1);
	assert_int_equal(spec_add_env(&s, "canary", &e), -1);
	assert_null(strstr(e.text, "canary"));
	assert_return_code(spec_add_env(&s, "EMPTY=", &e), 0);
}

TEST(only_certificates_are_taken_from_a_file_of_roots)
{
	struct err e;
	SPEC(s);

	put_file(AT_FDCWD, "both.pem", S(KEY ROOT));
	put_file(AT_FDCWD, "key.pem", S(KEY));
	strings_add(&s.settings.upstream_ca, &s.arena, S("both.pem"));
	assert_return_code(spec_load_roots(&s, &e), 0);
	assert_slice(s.upstream_roots, ROOT);
	strings_add(&s.settings.upstream_ca, &s.arena, S("key.pem"));
	assert_int_equal(spec_load_roots(&s, &e), -1);
	assert_contains(e.text, "key.pem has no PEM certificate");
}

static void encode_sample(struct buf *out)
{
	struct err e;
	SPEC(s);

	setenv("AIRLOCK_HOME", "state", 1);
	setenv("AIRLOCK_UPSTREAM_PROXY", "me:word@proxy:1", 1);
	assert_return_code(settings_load(&s.settings, &e), 0);
	assert_return_code(spec_add_mount(&s, ".:/in:rw", &e), 0);
	assert_return_code(spec_add_env(&s, "A=b", &e), 0);
	strings_add(&s.argv, &s.arena, S("echo"));
	strings_add(&s.argv, &s.arena, S(""));
	s.policy = S("{}");
	s.upstream_roots = S(ROOT);
	s.workdir = "/in";
	spec_encode(&s, out);
}

TEST(a_spec_arrives_as_it_was_sent)
{
	AUTO(buf_fini) struct buf bytes = buf_new(SPEC_MAX);
	struct err e;
	SPEC(s);

	encode_sample(&bytes);
	assert_return_code(spec_decode(&s, buf_slice(&bytes), &e), 0);
	assert_string_equal(s.settings.home.path, in_scratch("state"));
	assert_string_equal(s.settings.net.proxy.login, "me:word");
	assert_slice(s.policy, "{}");
	assert_slice(s.upstream_roots, ROOT);
	assert_string_equal(s.argv.items[1], "");
	assert_null(s.argv.items[2]);
	assert_string_equal(s.env.items[0], "A=b");
	assert_string_equal(s.workdir, "/in");
	assert_true(s.nmounts == 1 && s.mounts[0].writable);
}

static void assert_undecodable(struct slice bytes, const char *cause)
{
	struct err e;
	SPEC(s);

	assert_int_equal(spec_decode(&s, bytes, &e), -1);
	assert_contains(e.text, cause);
}

TEST(a_spec_that_is_cut_short_or_of_another_version_is_refused)
{
	AUTO(buf_fini) struct buf bytes = buf_new(SPEC_MAX);

	encode_sample(&bytes);
	for (size_t len = 0; len < buf_len(&bytes); len++)
		assert_undecodable(slice_head(buf_slice(&bytes), len), "");
	bytes.mem[bytes.mem[0]]++; /* the last byte of its first string */
	assert_undecodable(buf_slice(&bytes), "another version");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(a_mount_is_read_only_unless_it_says_otherwise),
		scratch_test(a_bad_mount_is_refused),
		scratch_test(a_bad_variable_is_not_quoted),
		scratch_test(only_certificates_are_taken_from_a_file_of_roots),
		scratch_test(a_spec_arrives_as_it_was_sent),
		scratch_test(
			a_spec_that_is_cut_short_or_of_another_version_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
