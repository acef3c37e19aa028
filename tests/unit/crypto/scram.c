#include "crypto/scram.h"

#include "unit/unit.h"

/* The exchange of RFC 7677, section 3. */
#define NONCE "rOprNGfwEbeRWgbNEkqO"
#define WHOLE_NONCE NONCE "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
#define SALT ",s=W22ZaJ0SNY7soEsUEjb6gQ=="
#define CHALLENGE "r=" WHOLE_NONCE SALT ",i=4096"
#define PROOF "p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="
#define OUTCOME "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="

static const struct scram_start example = {S_INIT("user"), S_INIT(NONCE),
					   SCRAM_CANNOT_BIND};

/* Whether the example's server would be believed after this challenge. */
static bool verifies(const char *challenge, const char *password,
		     struct scram_memo *memo)
{
	AUTO(buf_fini) struct buf out = buf_new(KIB);
	AUTO(scram_fini) struct scram s;
	struct err e;

	scram_begin(&s, &example, &out);
	assert_int_equal(scram_prove(&s, slice_str(challenge),
				     slice_str(password), memo, &out, &e),
			 0);
	return scram_verify(&s, S(OUTCOME), &e) == 0;
}

TEST(the_published_exchange_is_reproduced)
{
	AUTO(buf_fini) struct buf out = buf_new(KIB);
	AUTO(scram_fini) struct scram s;
	struct scram_memo memo = {0};
	struct err e;

	scram_begin(&s, &example, &out);
	assert_slice(buf_slice(&out), "n,,n=user,r=" NONCE);
	buf_clear(&out);
	assert_int_equal(
		scram_verify(
			&s, S("v=AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="),
			&e),
		-1);
	assert_int_equal(
		scram_prove(&s, S(CHALLENGE), S("pencil"), &memo, &out, &e), 0);
	assert_slice(buf_slice(&out), "c=biws,r=" WHOLE_NONCE "," PROOF);
	assert_int_equal(scram_verify(&s, S(OUTCOME), &e), 0);
	assert_int_equal(scram_verify(&s, S("v="), &e), -1);
	assert_int_equal(scram_verify(&s, S("v=6rri"), &e), -1);
	assert_int_equal(scram_verify(&s, S("e=invalid-proof"), &e), -1);
}

TEST(the_memo_serves_only_the_same_password_salt_and_count)
{
	struct scram_memo memo = {0};

	assert_false(verifies(CHALLENGE, "pen", &memo));
	assert_true(verifies(CHALLENGE, "pencil", &memo));
	assert_true(verifies(CHALLENGE, "pencil", &memo));
	assert_false(
		verifies("r=" WHOLE_NONCE SALT ",i=4097", "pencil", &memo));
	assert_true(verifies(CHALLENGE, "pencil", &memo));
	assert_false(verifies("r=" WHOLE_NONCE ",s=c2FsdA==,i=4096", "pencil",
			      &memo));
	assert_true(verifies(CHALLENGE, "pencil", &memo));
}

TEST(a_bad_challenge_gets_no_proof)
{
	static const char *const rows[][2] = {
		{"", "malformed"},
		{"m=x," CHALLENGE, "malformed"},
		{"r=" WHOLE_NONCE ",s=,i=4096", "malformed"},
		{"r=" WHOLE_NONCE ",s=!,i=4096", "malformed"},
		{"r=" WHOLE_NONCE "\n" SALT ",i=4096", "malformed"},
		{"r=" WHOLE_NONCE SALT ",i=-1", "malformed"},
		{"r=" NONCE SALT ",i=4096", "nonce"},
		{"r=x" WHOLE_NONCE SALT ",i=4096", "nonce"},
		{"r=" WHOLE_NONCE SALT ",i=4095", "iterations"},
		{"r=" WHOLE_NONCE SALT ",i=600001", "iterations"},
	};

	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		AUTO(buf_fini) struct buf out = buf_new(KIB);
		AUTO(scram_fini) struct scram s;
		struct scram_memo memo = {0};
		struct err e;

		scram_begin(&s, &example, &out);
		buf_clear(&out);
		assert_int_equal(scram_prove(&s, slice_str(rows[i][0]),
					     S("pencil"), &memo, &out, &e),
				 -1);
		assert_contains(e.text, rows[i][1]);
		assert_int_equal(buf_len(&out), 0);
	}
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_published_exchange_is_reproduced),
		cmocka_unit_test(
			the_memo_serves_only_the_same_password_salt_and_count),
		cmocka_unit_test(a_bad_challenge_gets_no_proof),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
