#include "keeper/trust.h"
#include "base/pem.h"
#include "unit/unit.h"

#define BEGIN "-----BEGIN CERTIFICATE-----\n"
#define CERTIFICATE(base64) BEGIN base64 "\n-----END CERTIFICATE-----\n"
#define KEY "-----BEGIN PRIVATE KEY-----\nS0VZ\n-----END PRIVATE KEY-----\n"
#define CA CERTIFICATE("MAMCAQE=")
#define ROOT CERTIFICATE("Uk9PVA==")

static char *bundle_of(struct trust_sources from)
{
	AUTO(buf_fini) struct buf out = buf_new(TRUST_BUNDLE_MAX);
	struct err e;

	assert_return_code(trust_bundle(&from, &out, &e), 0);
	return slice_dup(buf_slice(&out));
}

TEST(with_nothing_relayed_the_ca_is_alone)
{
	static const struct slice forms[] = {S_INIT(CA), S_INIT(KEY CA),
					     S_INIT("\x30\x03\x02\x01\x01")};

	for (size_t i = 0; i < ARRAY_LEN(forms); i++) {
		AUTO(freep)
		char *bundle = bundle_of(
			(struct trust_sources){forms[i], false, S(ROOT)});
		assert_string_equal(bundle, CA);
	}
}

TEST(only_whole_certificates_of_the_operators_file_enter)
{
	static const char *const files[] = {
		ROOT,
		KEY ROOT KEY,
		"subject=comment\n" ROOT,
		BEGIN "Q1VU\n" KEY ROOT BEGIN "Q1VU",
		("\xef\xbb\xbf-----BEGIN CERTIFICATE-----\r\nUk9PVA==\r\n"
		 "-----END CERTIFICATE-----"),
	};
	AUTO(freep)
	char *usual = bundle_of((struct trust_sources){S(CA), true});
	AUTO(freep) char *wanted = xasprintf(CA ROOT "%s", usual + strlen(CA));

	assert_true(pem_system_roots() == NULL || strlen(usual) > strlen(CA));
	for (size_t i = 0; i < ARRAY_LEN(files); i++) {
		AUTO(freep)
		char *bundle = bundle_of((struct trust_sources){
			S(CA), true, slice_str(files[i])});
		assert_true(strcmp(bundle, wanted) == 0);
	}
}

TEST(no_ca_and_too_many_roots_are_errors)
{
	AUTO(buf_fini) struct buf out = buf_new(sizeof(CA));
	struct trust_sources from = {S(KEY), true, S(ROOT)};
	struct err e;

	assert_int_equal(trust_bundle(&from, &out, &e), -1);
	assert_int_equal(e.code, ERR_INVALID);
	from.ca = S(CA);
	assert_int_equal(trust_bundle(&from, &out, &e), -1);
	assert_int_equal(e.code, ERR_LIMIT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(with_nothing_relayed_the_ca_is_alone),
		cmocka_unit_test(
			only_whole_certificates_of_the_operators_file_enter),
		cmocka_unit_test(no_ca_and_too_many_roots_are_errors),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
