/* A struct db whose statements an airlock-store runs. */
#include "base/mem.h"
#include "store/helper.h"

#define MESSAGE_MAX (256 * MIB)

struct remote_db {
	struct db base;
	struct helper *helper;
};

void helper_put_value(struct buf *out, const struct db_value *v)
{
	if (v->type == DB_IS_INT) {
		buf_u8(out, DB_IS_INT);
		buf_be64(out, (uint64_t)v->number);
	} else if (v->text != NULL) {
		buf_u8(out, DB_IS_TEXT);
		buf_str32(out, slice_str(v->text));
	} else {
		buf_u8(out, DB_IS_NULL);
	}
}

struct db_value helper_read_value(struct reader *r, struct arena *a)
{
	uint8_t type = rd_u8(r);

	if (type == DB_IS_INT)
		return DB_INT(rd_be64(r));
	if (type == DB_IS_TEXT)
		return DB_TEXT(arena_str(a, rd_str32(r)));
	r->bad |= type != DB_IS_NULL;
	return (struct db_value){0};
}

int helper_read_rows(struct slice answer, struct arena *a, struct db_row **rows,
		     struct err *e)
{
	struct reader r = rd_new(answer);
	uint32_t changed = rd_be32(&r);

	for (uint32_t n = 0; rows != NULL && rd_more(&r);
	     n++, rows = &(*rows)->next) {
		uint8_t width = rd_u8(&r);

		r.bad |= n >= changed || width == 0 ||
			 width > STORAGE_COLUMNS_MAX;
		*rows = arena_alloc(a, 1,
				    sizeof(**rows) +
					    STORAGE_COLUMNS_MAX *
						    sizeof((*rows)->at[0]));
		(*rows)->width = STORAGE_COLUMNS_MAX;
		for (size_t i = 0; i < width && !r.bad; i++)
			(*rows)->at[i] = helper_read_value(&r, a);
	}
	if (r.bad || changed > INT32_MAX)
		return err_set(e, ERR_FAILED,
			       "the answer of " STORAGE_PROGRAM
			       " is malformed");
	return (int)changed;
}

static struct helper *helper_of(struct db *db)
{
	return CONTAINER_OF(db, struct remote_db, base)->helper;
}

static int run(struct db *db, const struct db_statement *st, struct arena *a,
	       struct db_row **rows, struct err *e)
{
	AUTO(buf_fini) struct buf fields = buf_new(MESSAGE_MAX);
	AUTO(buf_fini) struct buf answer = buf_new(MESSAGE_MAX);

	if (rows != NULL)
		*rows = NULL;
	buf_str16(&fields, slice_str(st->sql));
	for (size_t i = 0; i < st->count; i++)
		helper_put_value(&fields, &st->values[i]);
	if (fields.bad)
		return err_set(e, ERR_LIMIT, "a statement is too long");
	if (helper_call(helper_of(db), STORAGE_RUN, buf_slice(&fields), S(""),
			&answer, e) < 0)
		return -1;
	return helper_read_rows(buf_slice(&answer), a, rows, e);
}

static int say(struct db *db, enum storage_request type, bool flag,
	       struct err *e)
{
	AUTO(buf_fini) struct buf answer = buf_new(MESSAGE_MAX);

	return helper_call(helper_of(db), type, flag ? S("\1") : S("\0"), S(""),
			   &answer, e);
}

static int begin(struct db *db, bool writes, struct err *e)
{
	return say(db, STORAGE_BEGIN, writes, e);
}

static int end(struct db *db, int result, struct err *e)
{
	struct err ignored;

	if (result == 0)
		return say(db, STORAGE_END, true, e);
	say(db, STORAGE_END, false, &ignored);
	return -1;
}

static void db_free(struct db *db)
{
	free(CONTAINER_OF(db, struct remote_db, base));
}

struct db *db_new_remote(struct helper *h)
{
	static const struct db_ops ops = {
		.run = run, .begin = begin, .end = end, .free = db_free};
	struct remote_db *r = NEW(struct remote_db);

	*r = (struct remote_db){{&ops}, h};
	return &r->base;
}
