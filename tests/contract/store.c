/* What every store must do: in SQLite, or with a URL in PostgreSQL. */
#include "store/store.h"

#include "contract/postgres.h"
#include "store/db_postgres.h"
#include "store/shared.h"
#include "support/scratch.h"

#define ID_1 "11111111-1111-4111-8111-111111111111"
#define ID_2 "22222222-2222-4222-8222-222222222222"

static const char *url;
static char *folder;
static struct store *store;
static struct arena arena;
static struct err e;

static int open_store(struct store **out)
{
	AUTO(freep) char *path = xasprintf("%s/store.db", folder);

	if (url == NULL)
		return store_open_sqlite(path, out, &e);
	*out = store_new_shared(db_new_postgres(url, &secrets_part), "");
	return 0;
}

static int set_up(UNUSED void **state)
{
	folder = scratch_new();
	if (url != NULL)
		empty_postgres(url);
	return open_store(&store);
}

static int tear_down(UNUSED void **state)
{
	store->ops->free(store);
	arena_fini(&arena);
	scratch_remove(&folder);
	return 0;
}

static void reopen(void)
{
	store->ops->free(store);
	assert_int_equal(open_store(&store), 0);
}

static int try_put(const char *tenant, const char *name, const char *id,
		   struct slice sealed)
{
	struct secret_row row = {name, id, "", sealed};

	return store->ops->secret_put(store, tenant, &row, &e);
}

static void put(const char *tenant, const char *name, const char *id,
		const char *sealed)
{
	assert_int_equal(try_put(tenant, name, id, slice_str(sealed)), 0);
}

static struct secret_row *get(const char *tenant, const char *key)
{
	struct secret_row *row = NULL;

	assert_int_equal(
		store->ops->secret_get(store, tenant, key, &arena, &row, &e),
		0);
	return row;
}

static struct secret_row *list(const char *tenant)
{
	struct secret_row *first = NULL;

	assert_int_equal(
		store->ops->secret_list(store, tenant, &arena, &first, &e), 0);
	return first;
}

static void discard(const char *tenant, const char *name)
{
	assert_int_equal(store->ops->secret_delete(store, tenant, name, &e), 0);
}

TEST(the_seed_is_set_once_and_lasts)
{
	struct slice seed = {0};

	assert_int_equal(store->ops->seed_get(store, &arena, &seed, &e), -1);
	assert_int_equal(e.code, ERR_NOT_FOUND);
	assert_int_equal(store->ops->seed_put(store, S("\0first"), &e), 0);
	assert_int_equal(store->ops->seed_put(store, S("second"), &e), -1);
	reopen();
	assert_int_equal(store->ops->seed_get(store, &arena, &seed, &e), 0);
	assert_true(slice_eq(seed, S("\0first")));
}

TEST(secrets_without_a_seed_are_not_an_empty_store)
{
	struct slice seed = {0};

	put("t", "a", ID_1, "sealed");
	assert_int_equal(store->ops->seed_get(store, &arena, &seed, &e), -1);
	assert_int_not_equal(e.code, ERR_NOT_FOUND);
}

TEST(a_row_lasts_and_is_found_by_name_or_id)
{
	struct secret_row row = {"a", ID_1, "x.example,y.example",
				 S("\0\xff\0")};

	assert_int_equal(store->ops->secret_put(store, "t", &row, &e), 0);
	reopen();
	assert_string_equal(get("t", "a")->id, ID_1);
	assert_string_equal(get("t", ID_1)->name, "a");
	assert_string_equal(get("t", "a")->hosts, row.hosts);
	assert_true(slice_eq(get("t", "a")->sealed, row.sealed));
	assert_null(get("t", "A"));
	assert_null(get("t", ID_2));
}

TEST(putting_a_name_again_replaces_the_whole_row)
{
	put("t", "a", ID_1, "old");
	put("t", "a", ID_2, "new");
	assert_slice(get("t", ID_2)->sealed, "new");
	assert_null(get("t", ID_1));
	assert_null(list("t")->next);
}

TEST(taking_anothers_id_fails_and_loses_nothing)
{
	put("t", "a", ID_1, "first");
	assert_int_equal(try_put("t", "b", ID_1, S("second")), -1);
	assert_slice(get("t", ID_1)->sealed, "first");
	assert_null(get("t", "b"));
}

TEST(tenants_share_nothing)
{
	put("t", "a", ID_1, "ours");
	assert_null(get("u", "a"));
	assert_null(get("u", ID_1));
	assert_null(list("u"));
	put("u", "a", ID_1, "theirs");
	assert_slice(get("u", "a")->sealed, "theirs");
	discard("u", "a");
	assert_null(get("u", "a"));
	assert_slice(get("t", "a")->sealed, "ours");
}

TEST(a_list_is_in_order_of_name)
{
	put("t", "b", ID_1, "sealed");
	put("t", "a", ID_2, "sealed");
	assert_string_equal(list("t")->name, "a");
	assert_string_equal(list("t")->next->name, "b");
	assert_null(list("t")->next->next);
}

TEST(text_stays_text)
{
	static const char *const odd[] = {"' OR ''='", "%", "_", "?1",
					  "x'); DROP TABLE secrets; --"};

	put("t", "a", ID_1, "sealed");
	for (size_t i = 0; i < ARRAY_LEN(odd); i++) {
		assert_null(get("t", odd[i]));
		assert_null(list(odd[i]));
		put("t", odd[i], ID_2, "odd");
		assert_string_equal(get("t", ID_2)->name, odd[i]);
		discard("t", odd[i]);
		assert_non_null(get("t", "a"));
	}
}

TEST(a_transaction_is_kept_whole_or_not_at_all)
{
	for (int result = -1; result <= 0; result++) {
		assert_int_equal(store->ops->begin(store, STORE_ALOUD, &e), 0);
		put("t", "a", ID_1, "sealed");
		assert_int_equal(store->ops->end(store, result, &e), result);
		reopen();
		assert_int_equal(get("t", "a") != NULL, result == 0);
	}
}

static int seal_again(void *refused, const char *tenant,
		      const struct secret_row *row, struct err *why)
{
	put(tenant, row->name, row->id, "new");
	return strcmp(tenant, refused) == 0 ? err_set(why, ERR_FAILED, "no")
					    : 0;
}

TEST(so_is_a_reseal)
{
	char second[] = "u", none[] = "";
	struct slice seed = {0};

	assert_int_equal(store->ops->seed_put(store, S("old"), &e), 0);
	put("t", "a", ID_1, "old");
	put("u", "a", ID_1, "old");
	for (int works = 0; works <= 1; works++) {
		struct slice expected = works ? S("new") : S("old");

		assert_int_equal(store->ops->reseal(store, S("new"), seal_again,
						    works ? none : second, &e),
				 works - 1);
		assert_int_equal(store->ops->seed_get(store, &arena, &seed, &e),
				 0);
		assert_true(slice_eq(seed, expected) &&
			    slice_eq(get("t", "a")->sealed, expected) &&
			    slice_eq(get("u", "a")->sealed, expected));
	}
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		CASE(the_seed_is_set_once_and_lasts),
		CASE(secrets_without_a_seed_are_not_an_empty_store),
		CASE(a_row_lasts_and_is_found_by_name_or_id),
		CASE(putting_a_name_again_replaces_the_whole_row),
		CASE(taking_anothers_id_fails_and_loses_nothing),
		CASE(tenants_share_nothing),
		CASE(a_list_is_in_order_of_name),
		CASE(text_stays_text),
		CASE(a_transaction_is_kept_whole_or_not_at_all),
		CASE(so_is_a_reseal),
	};

	url = argc > 1 ? argv[1] : NULL;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
