/* Runs a vault's statements, and tells it of the changes that others make. */
#include <stdlib.h>
#include <unistd.h>

#include "base/stores.h"
#include "storage/serve.h"
#include "store/db_postgres.h"
#include "store/helper.h"
#include "store/shared.h"

#define STATEMENTS_MAX 64
#define RETRY_MS 250

struct session {
	const char *home;
	struct stores stores; /* as db was made */
	struct db *db;
	bool in_transaction;
	const char *statements[STATEMENTS_MAX]; /* each at one address */
	size_t nstatements;
	struct arena texts;
};

static void session_fini(struct session *s)
{
	db_freep(&s->db);
	stores_fini(&s->stores);
	arena_fini(&s->texts);
}

/* A vault may outlast the database's password, or its address. */
static int follow_url(struct session *s, struct err *e)
{
	AUTO(stores_fini) struct stores now = {0};

	if (stores_read(s->home, &now, e) < 0)
		return -1;
	if (now.database[0] == '\0')
		return err_set(
			e, ERR_UNAVAILABLE,
			"the secrets have moved; try again in a few seconds");
	if (strcmp(now.database, s->stores.database) != 0) {
		db_freep(&s->db);
		s->stores = now;
		s->db = db_new_postgres(now.database, &secrets_part);
	}
	return 0;
}

static const char *constant_for(struct session *s, struct slice sql)
{
	for (size_t i = 0; i < s->nstatements; i++)
		if (slice_eq(sql, slice_str(s->statements[i])))
			return s->statements[i];
	if (s->nstatements == STATEMENTS_MAX)
		return NULL;
	return s->statements[s->nstatements++] = arena_str(&s->texts, sql);
}

static int run(struct session *s, struct reader *fields, struct buf *answer,
	       struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};
	struct db_value values[STORAGE_COLUMNS_MAX];
	struct db_statement st = {constant_for(s, rd_str16(fields)), values};
	struct db_row *r = NULL;

	while (rd_more(fields) && st.count < ARRAY_LEN(values))
		values[st.count++] = helper_read_value(fields, &a);
	if (st.sql == NULL || !rd_done(fields))
		return err_malformed(e);

	int changed = s->db->ops->run(s->db, &st, &a, &r, e);
	if (changed < 0)
		return -1;
	buf_be32(answer, (uint32_t)changed);
	for (; r != NULL; r = r->next) {
		buf_u8(answer, (uint8_t)r->width);
		for (size_t i = 0; i < r->width; i++)
			helper_put_value(answer, &r->at[i]);
	}
	return 0;
}

static int on_request(void *owner, int type, struct reader *fields,
		      struct buf *answer, struct err *e)
{
	struct session *s = owner;

	if (!s->in_transaction && follow_url(s, e) < 0)
		return -1;
	if (type == STORAGE_RUN)
		return run(s, fields, answer, e);

	bool flag = rd_u8(fields);
	if (!rd_done(fields) ||
	    type != (s->in_transaction ? STORAGE_END : STORAGE_BEGIN))
		return err_malformed(e);
	if (type == STORAGE_BEGIN) {
		s->in_transaction = s->db->ops->begin(s->db, flag, e) == 0;
		return s->in_transaction ? 0 : -1;
	}
	s->in_transaction = false;
	return s->db->ops->end(s->db, flag ? 0 : -1, e) < 0 && flag ? -1 : 0;
}

int serve_secrets(const char *home, UNUSED const char *nothing)
{
	AUTO(session_fini) struct session s = {home};

	return serve_requests(on_request, &s);
}

static void tell(enum storage_news news, const char *text)
{
	struct err e;

	if (helper_send(STORAGE_FD, (uint8_t)news, slice_str(text), S(""), &e) <
	    0)
		_exit(EXIT_SUCCESS);
}

static void on_notice(UNUSED void *owner, const char *payload)
{
	tell(STORAGE_CHANGED, payload);
}

/* Until the connection is lost. Notices reach us ahead of a later answer. */
static void keep_watch(struct pg *pg)
{
	struct err e;

	if (pg_script(pg, "LISTEN " SHARED_CHANNEL, &e) < 0) {
		tell(STORAGE_DEAF, NULL);
		return;
	}
	tell(STORAGE_LISTENING, NULL);
	for (uint64_t session = pg_session(pg);;) {
		pg_listen(pg, STORAGE_ALIVE_EVERY_MS, on_notice, NULL);
		if (pg_script(pg, "SELECT 1", &e) < 0 ||
		    pg_session(pg) != session)
			return;
		pg_listen(pg, 0, on_notice, NULL);
		tell(STORAGE_ALIVE, NULL);
	}
}

int serve_watch(const char *home, UNUSED const char *nothing)
{
	AUTO(session_fini) struct session s = {home};
	struct err e;

	while (follow_url(&s, &e) == 0) {
		keep_watch(db_pg(s.db));
		usleep(RETRY_MS * 1000);
	}
	return EXIT_FAILURE;
}
