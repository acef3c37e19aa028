#include "crypto/aead.h"

#include "base/text.h"
#include "unit/unit.h"

#define KEY S("0123456789abcdef0123456789abcdef")
#define OTHER_KEY S("0123456789abcdef0123456789abcdeF")

static struct buf seal(struct slice plain)
{
	AUTO(secret_freep) struct secret *key = secret_new(KEY);
	struct buf sealed = buf_new(AEAD_SEALED_MAX);
	struct err e;

	assert_int_equal(aead_seal(key, S("context"), plain, &sealed, &e), 0);
	return sealed;
}

static struct secret *open_with(struct slice key_bytes, struct slice context,
				struct slice sealed)
{
	AUTO(secret_freep) struct secret *key = secret_new(key_bytes);

	return aead_open(key, context, sealed);
}

static void assert_opens(struct slice sealed, struct slice plain)
{
	AUTO(secret_freep)
	struct secret *opened = open_with(KEY, S("context"), sealed);

	assert_non_null(opened);
	assert_true(secret_equal(opened, plain));
}

TEST(opens_what_it_sealed)
{
	static const size_t lengths[] = {1, 15, 16, 17, SECRET_LEN_MAX};
	static uint8_t bytes[SECRET_LEN_MAX];

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (uint8_t)(i * 7);
	for (size_t i = 0; i < ARRAY_LEN(lengths); i++) {
		struct slice plain = slice_of(bytes, lengths[i]);
		AUTO(buf_fini) struct buf sealed = seal(plain);

		assert_opens(buf_slice(&sealed), plain);
	}
}

/* Sealed with Python's cryptography package, from the header's description. */
TEST(opens_format_1)
{
	AUTO(buf_fini) struct buf sealed = buf_new(KIB);

	assert_true(text_unbase64(
		&sealed,
		S("AXR3ZWx2ZSBieXRlczHVYxixPS5NtlSDQx+7lnZ62EoS/A==")));
	assert_opens(buf_slice(&sealed), S("plain"));
}

TEST(never_seals_the_same_way_twice)
{
	AUTO(buf_fini) struct buf first = seal(S("plain"));
	AUTO(buf_fini) struct buf second = seal(S("plain"));

	assert_false(slice_eq(buf_slice(&first), buf_slice(&second)));
}

TEST(needs_the_same_key_and_context)
{
	AUTO(buf_fini) struct buf sealed = seal(S("plain"));

	assert_null(open_with(OTHER_KEY, S("context"), buf_slice(&sealed)));
	assert_null(open_with(KEY, S("contexT"), buf_slice(&sealed)));
	assert_null(open_with(KEY, S(""), buf_slice(&sealed)));
}

TEST(notices_every_flipped_bit_and_every_cut)
{
	AUTO(buf_fini) struct buf sealed = seal(S("plain"));
	struct slice all = buf_slice(&sealed);

	for (size_t bit = 0; bit < 8 * all.len; bit++) {
		uint8_t mask = (uint8_t)(1U << bit % 8);

		sealed.mem[bit / 8] ^= mask;
		assert_null(open_with(KEY, S("context"), all));
		sealed.mem[bit / 8] ^= mask;
	}
	for (size_t len = 0; len < all.len; len++)
		assert_null(open_with(KEY, S("context"), slice_head(all, len)));
}

TEST(refuses_a_text_longer_than_any_secret)
{
	static const uint8_t sealed[AEAD_SEALED_MAX + 1] = {1};

	assert_null(open_with(KEY, S(""), slice_of(sealed, sizeof(sealed))));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(opens_what_it_sealed),
		cmocka_unit_test(opens_format_1),
		cmocka_unit_test(never_seals_the_same_way_twice),
		cmocka_unit_test(needs_the_same_key_and_context),
		cmocka_unit_test(notices_every_flipped_bit_and_every_cut),
		cmocka_unit_test(refuses_a_text_longer_than_any_secret),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
