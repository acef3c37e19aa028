/*
 * "METHOD TARGET", a line end and a body, through the gate and the steps that a
 * worker takes, against a real database that holds one sandbox.
 */
#include <stdlib.h>

#include "fuzz/fuzz.h"
#include "server/database.h"
#include "server/gate.h"
#include "server/share.h"
#include "server/steps.h"
#include "support/scratch.h"

#define SANDBOX "sbx_00000000-0000-7000-8000-000000000000"

static char *folder;
static struct settings settings;
static struct server server = {&settings, .open_to_all = true,
			       .tenant_calls_max = 1};

static void clean_up(void)
{
	database_close(server.database);
	settings_fini(&settings);
	scratch_remove(&folder);
}

static int reset(struct db *db, UNUSED void *arg, struct err *e)
{
	const struct sandbox_row row = {
		.id = SANDBOX, .tenant = "default", .state = SANDBOX_RUNNING};

	if (db_change(db, DB_SQL("DELETE FROM sandboxes"), e) < 0 ||
	    db_change(db, DB_SQL("DELETE FROM operations"), e) < 0 ||
	    db_change(db, DB_SQL("DELETE FROM replays"), e) < 0)
		return -1;
	return sandbox_row_insert(db, &row, e);
}

static void set_up(void)
{
	struct err e;

	if (folder == NULL) {
		folder = scratch_new();
		settings_init(&settings);
		REQUIRE(home_open_at(folder, &settings.home, &e) == 0 &&
			database_open(&settings.home, &server.database, &e) ==
				0);
		atexit(clean_up);
	}
	REQUIRE(server_transact(&server, true, reset, NULL, &e) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct call c = {.server = &server, .body = buf_new(size)};
	struct slice body = slice_of(data, size), line = slice_cut(&body, '\n');
	struct replay replay = {0};

	/* HTTP's parsers let no NUL through. */
	if (slice_has(line, '\0'))
		return 0;
	set_up();
	c.head.method = slice_cut(&line, ' ');
	c.head.target = line;
	http_add(&c.head, S("host"), S("localhost"));
	http_add(&c.head, S("idempotency-key"), S("k"));
	buf_put(&c.body, body);
	if (gate_admit(&c) < 0 || steps_begin(&c, &replay) < 0)
		REQUIRE(c.reply.status >= 400 && c.reply.status != 500 &&
			c.answer != NULL);
	share_leave(&c);
	call_fini(&c);
	return 0;
}
