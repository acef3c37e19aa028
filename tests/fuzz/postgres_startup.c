/* A guest's first packet, from which the server must not learn who or where. */
#include "fuzz/fuzz.h"
#include "gateway/postgres/startup.h"

/* As the server reads it. */
static void check(struct slice packet)
{
	struct reader r = rd_new(packet);
	struct slice name;

	REQUIRE(rd_be32(&r) == packet.len && rd_be32(&r) == PG_VERSION);
	REQUIRE(slice_eq(rd_take(&r, sizeof("user\0u\0database\0d")),
			 S("user\0u\0database\0d\0")));
	while ((name = pg_take_string(&r)).len > 0) {
		REQUIRE(!slice_eq_nocase(name, S("user")) &&
			!slice_eq_nocase(name, S("database")) &&
			!slice_eq_nocase(name, S("replication")) &&
			!slice_eq_nocase(name, S("options")) &&
			!slice_eq_nocase(name, S("role")) &&
			!slice_eq_nocase(name, S("session_authorization")) &&
			!slice_starts(name, S("_pq_.")));
		pg_take_string(&r);
	}
	REQUIRE(rd_done(&r));
}

static void try_parameters(struct slice parameters)
{
	AUTO(buf_fini) struct buf packet = buf_new(PG_OPENING_MAX + KIB);
	AUTO(pg_startup_fini) struct pg_startup startup = {0};
	struct refusal why;

	if (pg_startup_parse(parameters, &startup, &why) < 0)
		return;
	pg_put_startup(&packet, "u", "d", buf_slice(&startup.settings));
	check(buf_slice(&packet));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice in = slice_of(data, size);
	struct pg_opening o;
	struct refusal why;

	/* So that a mutation need not mend the length. */
	try_parameters(slice_head(slice_skip(in, 8), PG_OPENING_MAX));
	if (pg_take_opening(&in, &o, &why) > 0 && o.kind == PG_ASKS_SESSION)
		try_parameters(o.body);
	return 0;
}
