/* A connection URL, which must be saved without its password, and read back. */
#include "command/database_url.h"
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_fini) struct buf password = buf_new(DATABASE_URL_MAX);
	AUTO(buf_fini) struct buf saved = buf_new(DATABASE_URL_MAX);
	struct database db, again;
	struct err e;

	if (database_url_parse(slice_of(data, size), &db, &password, &e) < 0)
		return 0;
	database_url_write(&saved, &db);
	REQUIRE(!password.bad && !saved.bad);
	REQUIRE(database_url_parse(buf_slice(&saved), &again, &password, &e) ==
		0);
	REQUIRE(buf_len(&password) == 0 && !again.has_other_parameters);
	REQUIRE(postgres_terms_eq(&db.terms, &again.terms) &&
		db.port == again.port && strcmp(db.host, again.host) == 0 &&
		strcmp(db.address, again.address) == 0);
	return 0;
}
