#include "sandbox/settings.h"

#include "unit/in_scratch.h"

#define SETTINGS(name)                                                         \
	AUTO(settings_fini) struct settings name = {0};                        \
	settings_init(&(name))

static int try_load(struct settings *s, const char *config, struct err *e)
{
	mkdir("state", 0700);
	setenv("AIRLOCK_HOME", "state", 1);
	put_file(AT_FDCWD, "state/config.yaml", slice_str(config));
	return settings_load(s, e);
}

static void load(struct settings *s, const char *config)
{
	struct err e;

	if (try_load(s, config, &e) < 0)
		fail_msg("%s", e.text);
}

static void flag(struct settings *s, const char *name, const char *value)
{
	struct err e;

	if (settings_flag(s, name, value, &e) < 0)
		fail_msg("%s", e.text);
}

TEST(the_defaults_scrub_and_lift_nothing)
{
	SETTINGS(s);

	load(&s, "# nothing yet\n");
	assert_true(s.scrub);
	assert_int_equal(s.net.grants.n + s.net.nredirects, 0);
	assert_int_equal(s.pool_first, 0x2c800001);
	assert_int_equal(s.pool_size, 65534);
}

TEST(a_flag_outranks_a_variable_which_outranks_the_file)
{
	SETTINGS(s);

	flag(&s, "timeout", "0");
	setenv("AIRLOCK_TIMEOUT", "2s", 1);
	setenv("AIRLOCK_PIDS", "20", 1);
	setenv("AIRLOCK_CPUS", "", 1);
	load(&s, "timeout: 3s\npids: 30\ncpus: 0.5\n");
	assert_int_equal(s.timeout_ms, 0);
	assert_int_equal(s.pids, 20);
	assert_int_equal(s.cpus_milli, 500);
}

TEST(a_list_comes_whole_from_one_source)
{
	SETTINGS(s);

	flag(&s, "allow-private", "10.0.0.1");
	flag(&s, "allow-private", "10.0.0.2");
	setenv("AIRLOCK_NO_PROXY", "a.example, b.example,,c.example", 1);
	load(&s, "allow_private: [10.0.0.0/8]\nno_proxy: '*'\n"
		 "connect_to:\n- ':80::81'\n- ':443::444'\n");
	assert_int_equal(s.net.grants.n, 2);
	assert_int_equal(s.net.no_proxy.n, 3);
	assert_int_equal(s.net.nredirects, 2);
}

TEST(a_path_starts_from_where_it_was_written)
{
	SETTINGS(s);

	flag(&s, "master-key-file", "a,b.key");
	setenv("HOME", "/home/me", 1);
	load(&s, "upstream_ca: [ca.pem, ~/ca.pem, /ca.pem]\n");
	assert_string_equal(s.master_key_file, in_scratch("a,b.key"));
	assert_string_equal(s.upstream_ca.items[0], in_scratch("state/ca.pem"));
	assert_string_equal(s.upstream_ca.items[1], "/home/me/ca.pem");
	assert_string_equal(s.upstream_ca.items[2], "/ca.pem");
}

TEST(the_file_reads_the_same_however_it_was_saved)
{
	static const char *const files[] = {
		"memory: 512M\nscrub: off\nno_proxy: [a.example, b.example]\n",
		"\xef\xbb\xbfmemory: 512M\r\nscrub: No\r\nno_proxy:\r\n"
		"\t- A.EXAMPLE\r\n\t- b.example.",
		"---\nmemory: 0.5 GiB # half\nscrub: FALSE\ntimeout:\n"
		"no_proxy: a.example,b.example\n",
		"{\"memory\": 536870912, \"scrub\": false,"
		" \"no_proxy\": [\" a.example \", \"b.example\"]}",
	};

	for (size_t i = 0; i < ARRAY_LEN(files); i++) {
		SETTINGS(s);

		load(&s, files[i]);
		assert_int_equal(s.memory_bytes, 512 * MIB);
		assert_false(s.scrub);
		assert_int_equal(s.net.no_proxy.n, 2);
		assert_string_equal(s.net.no_proxy.items[0].name.text,
				    "a.example");
	}
}

TEST(a_mistake_in_the_file_gets_its_line_and_a_remedy)
{
	static const struct {
		const char *line, *remedy;
	} cases[] = {
		{"memroy: 1G", "memory"},
		{"allow-private: 10.0.0.1", "allow_private"},
		{"memory: 512", "a bare number is bytes"},
		{"memory: [1G]", "memory"},
		{"timeout: soon", "such as 30s"},
		{"cpus: 0.001", "from 0.01"},
		{"pids: 1", "from 2"},
		{"scrub: maybe", "neither on nor off"},
		{"user: root", "user"},
		{"dns_pool: 10.0.0.0/25", "from /8 to /24"},
		{"dns_pool: 169.0.0.0/8", "meaning of their own"},
		{"no_proxy: ['']", "empty"},
		{"upstream_proxy: ftp://me:canary@proxy:1", "http://"},
		{"upstream_proxy: [me:canary@proxy:1]", "upstream_proxy"},
	};
	struct err e;

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(freep)
		char *file = xasprintf("user: user\n%s\n", cases[i].line);
		SETTINGS(s);

		if (try_load(&s, file, &e) == 0)
			fail_msg("%s was accepted", cases[i].line);
		assert_contains(e.text, "config.yaml: line 2");
		assert_contains(e.text, cases[i].remedy);
		assert_null(strstr(e.text, "canary"));
	}
}

TEST(a_mistake_elsewhere_names_its_flag_or_variable)
{
	struct err e;
	SETTINGS(s);

	assert_int_equal(settings_flag(&s, "dns-pool", "", &e), -1);
	assert_contains(e.text, "--dns-pool: ");
	setenv("AIRLOCK_DNS_POOL", "::/112", 1);
	assert_int_equal(try_load(&s, "", &e), -1);
	assert_contains(e.text, "AIRLOCK_DNS_POOL: ");
}

TEST(the_number_of_values_is_bounded)
{
	struct err e;
	SETTINGS(s);

	for (int i = 0; i < SETTINGS_LIST_MAX; i++)
		flag(&s, "upstream-ca", "/ca.pem");
	assert_null(s.upstream_ca.items[SETTINGS_LIST_MAX]);
	assert_int_equal(settings_flag(&s, "upstream-ca", "/ca.pem", &e), -1);
	assert_int_equal(e.code, ERR_LIMIT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(the_defaults_scrub_and_lift_nothing),
		scratch_test(
			a_flag_outranks_a_variable_which_outranks_the_file),
		scratch_test(a_list_comes_whole_from_one_source),
		scratch_test(a_path_starts_from_where_it_was_written),
		scratch_test(the_file_reads_the_same_however_it_was_saved),
		scratch_test(a_mistake_in_the_file_gets_its_line_and_a_remedy),
		scratch_test(a_mistake_elsewhere_names_its_flag_or_variable),
		scratch_test(the_number_of_values_is_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
