/*
 * "METHOD TARGET", any fields as a tab and "name:value", a line end and a body,
 * through the gate and the steps that a worker takes, against a real database
 * that holds one sandbox.
 */
#include <stdlib.h>

#include "fuzz/fuzz.h"
#include "server/database.h"
#include "server/gate.h"
#include "server/share.h"
#include "server/steps.h"
#include "store/e2b.h"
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
	const struct sandbox_row row = {.id = SANDBOX,
					.tenant = "default",
					.state = SANDBOX_RUNNING,
					.aim = SANDBOX_RUNNING};
	const struct e2b_row e2b = {SANDBOX, "host", "token", "ticket",
				    .settings = "{}"};

	if (db_change(db, DB_SQL("DELETE FROM sandboxes"), e) < 0 ||
	    db_change(db, DB_SQL("DELETE FROM operations"), e) < 0 ||
	    db_change(db, DB_SQL("DELETE FROM replays"), e) < 0 ||
	    db_change(db, DB_SQL("DELETE FROM e2b_value_sets"), e) < 0 ||
	    sandbox_row_insert(db, &row, e) < 0)
		return -1;
	return e2b_row_insert(db, &e2b, "", e);
}

static void set_up(void)
{
	struct err e;

	if (folder == NULL) {
		folder = scratch_new();
		settings_init(&settings);
		REQUIRE(home_open_at(folder, &settings.home, &e) == 0 &&
			database_open(&settings, &server.database, &e) == 0);
		atexit(clean_up);
	}
	REQUIRE(server_transact(&server, true, reset, NULL, &e) == 0);
}

static int serve(struct call *c)
{
	static struct route harmless;
	struct replay replay = {0};

	if (gate_admit(c) < 0)
		return -1;
	/* These would start the vault, or a build. */
	if (route_is_e2b(c->route)) {
		harmless = *c->route;
		harmless.slow = NULL;
		c->route = &harmless;
	}
	return steps_begin(c, &replay);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct call c = {.server = &server, .body = buf_new(size)};
	struct slice body = slice_of(data, size), line = slice_cut(&body, '\n');

	/* HTTP's parsers let no NUL through. */
	if (slice_has(line, '\0'))
		return 0;
	set_up();
	c.head.method = slice_cut(&line, ' ');
	c.head.target = slice_cut(&line, '\t');
	while (line.len > 0) {
		struct slice value = slice_cut(&line, '\t');
		struct slice name = slice_cut(&value, ':');

		if (http_is_token(name) && http_is_value(value) &&
		    c.head.nfields < HTTP_FIELDS_MAX / 2 && value.len < KIB)
			http_add(&c.head, name, value);
	}
	http_add(&c.head, S("host"), S("localhost"));
	http_add(&c.head, S("idempotency-key"), S("k"));
	buf_put(&c.body, body);
	if (serve(&c) < 0)
		REQUIRE(c.reply.status >= 400 && c.reply.status != 500 &&
			c.answer != NULL);
	share_leave(&c);
	call_fini(&c);
	return 0;
}
