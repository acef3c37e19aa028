#include "store/pg.h"

#include <inttypes.h>
#include <libpq-fe.h>
#include <poll.h>
#include <stdio.h>
#include <time.h>

#include "base/mem.h"
#include "base/text.h"

#define ANSWER_MS 8000
#define LONG_ANSWER_MS 3600000
/* After a long wait in vain, so that those queued behind it need not wait. */
#define SLOW_MS 1500
#define REST_MS 1000
#define PREPARED_MAX 256 /* distinct statements: far more than there are */
#define VALUES_MAX 128
/*
 * Less than makes libpq send by itself: a server that has half of a pipeline
 * does not count us as idle, and would let us keep its locks.
 */
#define POSTED_MAX (32 * KIB)
#define POST_OVERHEAD 64

#define BEGIN_READING "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY"

/* A client that has gone silent must not keep its locks. */
#define SETTINGS                                                               \
	"SET statement_timeout = '7s';"                                        \
	"SET idle_in_transaction_session_timeout = '4s';"                      \
	"SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5;"       \
	"SET tcp_keepalives_count = 3; SET tcp_user_timeout = '25s';"          \
	"SET default_transaction_isolation = 'read committed';"                \
	"SET client_encoding = 'UTF8';"                                        \
	"SELECT set_config('synchronous_commit', 'on', false)"                 \
	" WHERE current_setting('synchronous_commit') = 'off'"

/* From PostgreSQL's pg_type.dat. */
enum {
	OID_BOOL = 16,
	OID_INT8 = 20,
	OID_INT2 = 21,
	OID_INT4 = 23,
	OID_TEXT = 25,
	OID_NUMERIC = 1700,
};

struct pg {
	char *url;
	const char *opening, *refusal; /* from pg_always() */
	PGconn *conn;		       /* or NULL */
	uint64_t session;
	bool in_transaction, takes_time;
	const char *prepared[PREPARED_MAX]; /* constants, named by address */
	size_t nprepared;
	size_t posted; /* about how many bytes wait in the pipeline */
	int64_t rest_until_ms;
	struct err last_failure;
};

static int64_t clock_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Our helpers have no environment, and must reach the same database. */
static void forget_variables(void)
{
	PQconninfoOption *all = PQconndefaults();

	for (const PQconninfoOption *o = all; o != NULL && o->keyword != NULL;
	     o++)
		if (o->envvar != NULL && getenv(o->envvar) != NULL)
			unsetenv(o->envvar);
	PQconninfoFree(all);
}

struct pg *pg_new(const char *url)
{
	struct pg *pg = NEW(struct pg);

	if (getenv("PGSERVICE") != NULL) /* a bad one hides the others */
		unsetenv("PGSERVICE");
	forget_variables();
	pg->url = xstrdup(url);
	return pg;
}

static void disconnect(struct pg *pg)
{
	PQfinish(TAKE(pg->conn));
	pg->nprepared = pg->posted = 0;
}

void pg_freep(struct pg **pg)
{
	if (*pg == NULL)
		return;
	disconnect(*pg);
	explicit_bzero((*pg)->url, strlen((*pg)->url));
	free((*pg)->url);
	free(TAKE(*pg));
}

static void clearp(PGresult **r)
{
	PQclear(*r);
}

/* Gives up a connection that has been of no use since `since_ms`. */
static int lose(struct pg *pg, int64_t since_ms, const char *why, struct err *e)
{
	struct slice lines = slice_str(why);

	err_fill(e, ERR_UNAVAILABLE, "PostgreSQL: %.*s",
		 SLICE_FMT(slice_head(lines, slice_find(lines, '\n'))));
	disconnect(pg);
	if (clock_ms() - since_ms >= SLOW_MS) {
		pg->rest_until_ms = clock_ms() + REST_MS;
		pg->last_failure = *e;
	}
	return -1;
}

/* By the classes of SQLSTATE, in appendix A of PostgreSQL's manual. */
static int refused(struct pg *pg, const PGresult *r, struct err *e)
{
	static const char *const passing[] = {"08", "40", "53", "55P03", "57"};
	const char *text = PQresultErrorField(r, PG_DIAG_MESSAGE_PRIMARY);
	struct slice state = slice_str(PQresultErrorField(r, PG_DIAG_SQLSTATE));
	enum err_code code = ERR_FAILED;

	/* Class 25 is a standby, or a transaction that paused for too long. */
	if (text == NULL || PQstatus(pg->conn) != CONNECTION_OK ||
	    slice_eq(state, S("25006")) || slice_eq(state, S("25P03")))
		return lose(pg, clock_ms(),
			    text != NULL ? text : PQerrorMessage(pg->conn), e);
	if (slice_eq(state, S("55P03")) && pg->refusal != NULL)
		return lose(pg, clock_ms(), pg->refusal, e);
	for (size_t i = 0; i < ARRAY_LEN(passing); i++)
		if (slice_starts(state, slice_str(passing[i])))
			code = ERR_UNAVAILABLE;
	return err_set(e, code, "PostgreSQL: %s", text);
}

/* Until the next result can be had without waiting. */
static int await(struct pg *pg, int64_t since_ms, struct err *e)
{
	int64_t until =
		since_ms + (pg->takes_time ? LONG_ANSWER_MS : ANSWER_MS);

	for (int unsent;
	     (unsent = PQflush(pg->conn)) != 0 || PQisBusy(pg->conn) != 0;) {
		struct pollfd p = {PQsocket(pg->conn),
				   unsent > 0 ? POLLIN | POLLOUT : POLLIN};

		if (unsent >= 0 &&
		    poll(&p, 1, (int)MAX(until - clock_ms(), 0)) == 0)
			return lose(pg, since_ms, "no answer in time", e);
		if (unsent < 0 || PQconsumeInput(pg->conn) == 0)
			return lose(pg, since_ms, PQerrorMessage(pg->conn), e);
	}
	return 0;
}

/*
 * `sent` is what a PQsend function returned. *out is the last result. If what
 * was posted before it has failed, that is the error.
 */
static int finish(struct pg *pg, int sent, PGresult **out, struct err *e)
{
	AUTO(clearp) PGresult *last = NULL;
	int64_t since = clock_ms();
	bool ok = true, piped = TAKE_LEAVING(pg->posted, 0) > 0;

	if (sent == 0 || (piped && PQpipelineSync(pg->conn) == 0))
		return lose(pg, since, PQerrorMessage(pg->conn), e);
	for (int nulls = 0;;) {
		if (await(pg, since, e) < 0)
			return -1;

		AUTO(clearp) PGresult *next = PQgetResult(pg->conn);
		/* One NULL follows each statement; two, a broken pipeline. */
		nulls = next == NULL ? nulls + 1 : 0;
		if (nulls > 1)
			return lose(pg, since, PQerrorMessage(pg->conn), e);
		if (piped ? PQresultStatus(next) == PGRES_PIPELINE_SYNC
			  : next == NULL)
			break;
		if (next == NULL || !ok)
			continue;
		PQclear(last);
		last = TAKE(next);
		ok = PQresultStatus(last) == PGRES_COMMAND_OK ||
		     PQresultStatus(last) == PGRES_TUPLES_OK;
	}
	if (piped && PQexitPipelineMode(pg->conn) == 0)
		return lose(pg, since, PQerrorMessage(pg->conn), e);
	if (!ok)
		return refused(pg, last, e);
	if (out != NULL)
		*out = TAKE(last);
	return 0;
}

static void on_server_notice(UNUSED void *arg, UNUSED const char *text)
{
}

static int check_url(const char *url, struct err *e)
{
	char *why = NULL; /* quotes the URL */
	PQconninfoOption *options = PQconninfoParse(url, &why);
	bool ok = options != NULL;

	PQconninfoFree(options);
	PQfreemem(why);
	return ok ? 0
		  : err_set(e, ERR_INVALID,
			    "libpq does not accept the database's URL: look for a misspelt parameter, or a %% that is not written as %%25");
}

static int connect_afresh(struct pg *pg, struct err *e)
{
	/* The URL comes last, and so may override the others. */
	static const char *const keys[] = {
		"connect_timeout",	"application_name", "gssencmode",
		"target_session_attrs", "dbname",	    NULL};
	const char *const values[] = {"4",	    "airlock", "disable",
				      "read-write", pg->url,   NULL};
	int64_t since = clock_ms();

	if (since < pg->rest_until_ms) {
		*e = pg->last_failure;
		return -1;
	}
	if (check_url(pg->url, e) < 0)
		return -1;
	pg->session++;
	pg->conn = PQconnectdbParams(keys, values, 1);
	if (PQstatus(pg->conn) != CONNECTION_OK ||
	    PQsetnonblocking(pg->conn, 1) < 0)
		return lose(pg, since, PQerrorMessage(pg->conn), e);
	PQsetNoticeProcessor(pg->conn, on_server_notice, NULL);
	if (finish(pg, PQsendQuery(pg->conn, SETTINGS), NULL, e) == 0 &&
	    (pg->opening == NULL ||
	     finish(pg, PQsendQuery(pg->conn, pg->opening), NULL, e) == 0))
		return 0;
	disconnect(pg);
	return -1;
}

/* A server that has left says so, and then closes. */
static bool has_hung_up(const struct pg *pg)
{
	struct pollfd p = {PQsocket(pg->conn), POLLRDHUP};

	return PQstatus(pg->conn) != CONNECTION_OK || poll(&p, 1, 0) > 0;
}

static int get_ready(struct pg *pg, struct err *e)
{
	if (pg->in_transaction && pg->conn == NULL)
		return err_set(e, ERR_UNAVAILABLE,
			       "PostgreSQL: the connection was lost");
	if (pg->in_transaction || (pg->conn != NULL && !has_hung_up(pg)))
		return 0;
	disconnect(pg);
	return connect_afresh(pg, e);
}

/* Has what is sent next wait for the following finish(). */
static bool hold_back(struct pg *pg, size_t bytes)
{
	if (pg->posted + bytes > POSTED_MAX ||
	    PQenterPipelineMode(pg->conn) == 0)
		return false;
	pg->posted += bytes;
	return true;
}

/* Unlike a script, this may be part of a pipeline. */
static int send_one(const struct pg *pg, const char *sql)
{
	return PQsendQueryParams(pg->conn, sql, 0, NULL, NULL, NULL, NULL, 0);
}

int pg_script(struct pg *pg, const char *sql, struct err *e)
{
	if (get_ready(pg, e) < 0 ||
	    (pg->posted > 0 && finish(pg, 1, NULL, e) < 0))
		return -1;
	return finish(pg, PQsendQuery(pg->conn, sql), NULL, e);
}

int pg_always(struct pg *pg, const char *sql, const char *refusal,
	      struct err *e)
{
	if (get_ready(pg, e) < 0)
		return -1;
	pg->opening = sql;
	pg->refusal = refusal;
	return finish(pg, PQsendQuery(pg->conn, sql), NULL, e);
}

/* The server infers the type of a value that is NULL the first time. */
static int prepare(struct pg *pg, const struct db_statement *st,
		   char name[static 24], struct err *e)
{
	Oid types[VALUES_MAX] = {0};
	size_t n = 0;

	while (n < pg->nprepared && pg->prepared[n] != st->sql)
		n++;
	snprintf(name, 24, "s%zu", n);
	if (n < pg->nprepared)
		return 0;
	REQUIRE(n < PREPARED_MAX);
	for (size_t i = 0; i < st->count; i++)
		if (st->values[i].type == DB_IS_INT)
			types[i] = OID_INT8;
		else if (st->values[i].text != NULL)
			types[i] = OID_TEXT;
	if (finish(pg,
		   PQsendPrepare(pg->conn, name, st->sql, (int)st->count,
				 types),
		   NULL, e) < 0)
		return -1;
	pg->prepared[pg->nprepared++] = st->sql;
	return 0;
}

/* PostgreSQL refuses what is not UTF-8, as the end of a cut message may be. */
static const char *text_of(const struct db_value *v, struct arena *a)
{
	if (v->type == DB_IS_INT) {
		char *digits = arena_alloc(a, 1, 24);

		snprintf(digits, 24, "%" PRId64, v->number);
		return digits;
	}
	if (v->text == NULL)
		return NULL;

	char *copy = arena_str(a, slice_str(v->text));
	text_mend_utf8(copy);
	return copy;
}

static struct db_value value_of(const PGresult *r, int row, int column,
				struct arena *a)
{
	const char *text = PQgetvalue(r, row, column);

	if (PQgetisnull(r, row, column))
		return (struct db_value){0};
	switch (PQftype(r, column)) {
	case OID_BOOL:
		return DB_INT(text[0] == 't');
	case OID_INT2:
	case OID_INT4:
	case OID_INT8:
	case OID_NUMERIC:
		return DB_INT(strtoll(text, NULL, 10));
	default:
		return DB_TEXT(arena_str(a, slice_str(text)));
	}
}

static void copy_rows(const PGresult *r, struct arena *a, struct db_row **rows)
{
	int width = PQnfields(r);

	for (int row = 0; row < PQntuples(r); row++, rows = &(*rows)->next) {
		*rows = arena_alloc(a, 1,
				    sizeof(**rows) +
					    (size_t)width *
						    sizeof((*rows)->at[0]));
		(*rows)->width = (size_t)width;
		for (int i = 0; i < width; i++)
			(*rows)->at[i] = value_of(r, row, i, a);
	}
}

/* With no `out`, it need not wait for the result. */
static int execute(struct pg *pg, const struct db_statement *st, PGresult **out,
		   struct err *e)
{
	AUTO(arena_fini) struct arena scratch = {0};
	const char *texts[VALUES_MAX];
	size_t bytes = POST_OVERHEAD;
	char name[24];

	REQUIRE(st->count <= VALUES_MAX);
	for (size_t i = 0; i < st->count; i++) {
		texts[i] = text_of(&st->values[i], &scratch);
		bytes += sizeof(uint32_t) + slice_str(texts[i]).len;
	}
	if (get_ready(pg, e) < 0 || prepare(pg, st, name, e) < 0)
		return -1;

	bool later = out == NULL && pg->in_transaction && hold_back(pg, bytes);
	int sent = PQsendQueryPrepared(pg->conn, name, (int)st->count, texts,
				       NULL, NULL, 0);
	return later && sent != 0 ? 0 : finish(pg, sent, out, e);
}

int pg_run(struct pg *pg, const struct db_statement *st, struct arena *a,
	   struct db_row **rows, struct err *e)
{
	AUTO(clearp) PGresult *r = NULL;
	uint64_t changed = 0;

	if (rows != NULL)
		*rows = NULL;
	if (execute(pg, st, &r, e) < 0)
		return -1;
	if (rows != NULL)
		copy_rows(r, a, rows);
	return slice_to_u64(slice_str(PQcmdTuples(r)), INT32_MAX, &changed)
		       ? (int)changed
		       : 0;
}

int pg_post(struct pg *pg, const struct db_statement *st, struct err *e)
{
	return execute(pg, st, NULL, e);
}

int pg_begin(struct pg *pg, const char *script, struct err *e)
{
	REQUIRE(!pg->in_transaction);
	if (pg_script(pg, script, e) < 0) {
		pg_rollback(pg);
		return -1;
	}
	pg->in_transaction = true;
	return 0;
}

int pg_begin_reading(struct pg *pg, struct err *e)
{
	REQUIRE(!pg->in_transaction);
	if (get_ready(pg, e) < 0)
		return -1;
	if (!hold_back(pg, POST_OVERHEAD) || send_one(pg, BEGIN_READING) == 0)
		return lose(pg, clock_ms(), PQerrorMessage(pg->conn), e);
	pg->in_transaction = true;
	return 0;
}

static int commit(struct pg *pg, struct err *e)
{
	AUTO(clearp) PGresult *r = NULL;

	if (get_ready(pg, e) < 0 ||
	    finish(pg, send_one(pg, "COMMIT"), &r, e) < 0)
		return -1;
	/* After a failure it undoes everything, and reports no error. */
	if (!slice_eq(slice_str(PQcmdStatus(r)), S("COMMIT")))
		return err_set(e, ERR_FAILED,
			       "PostgreSQL: the transaction has failed");
	return 0;
}

int pg_commit(struct pg *pg, struct err *e)
{
	int result = commit(pg, e);

	pg_rollback(pg);
	return result;
}

void pg_rollback(struct pg *pg)
{
	struct err ignored;

	pg->in_transaction = pg->takes_time = false;
	if (pg->posted > 0)
		finish(pg, 1, NULL, &ignored);
	if (pg->conn != NULL && PQtransactionStatus(pg->conn) != PQTRANS_IDLE &&
	    finish(pg, PQsendQuery(pg->conn, "ROLLBACK"), NULL, &ignored) < 0)
		disconnect(pg);
}

int pg_end(struct pg *pg, int result, struct err *e)
{
	if (result >= 0)
		return pg_commit(pg, e);
	pg_rollback(pg);
	return -1;
}

int pg_take_time(struct pg *pg, struct err *e)
{
	REQUIRE(pg->in_transaction);
	pg->takes_time = true;
	return pg_script(pg,
			 "SET LOCAL statement_timeout = '1h';"
			 "SET LOCAL idle_in_transaction_session_timeout = '1h'",
			 e);
}

uint64_t pg_session(const struct pg *pg)
{
	return pg->session;
}

void pg_listen(struct pg *pg, int wait_ms,
	       void (*on_notice)(void *owner, const char *payload), void *owner)
{
	int64_t until = clock_ms() + wait_ms;

	while (pg->conn != NULL) {
		struct pollfd p = {PQsocket(pg->conn), POLLIN};
		int64_t left = 0;

		for (PGnotify *n; (n = PQnotifies(pg->conn)) != NULL;) {
			on_notice(owner, n->extra);
			PQfreemem(n);
		}
		left = until - clock_ms();
		if (left <= 0 || poll(&p, 1, (int)left) <= 0)
			return;
		if (PQconsumeInput(pg->conn) == 0)
			disconnect(pg);
	}
}
