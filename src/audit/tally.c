#include "audit/tally.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>

#include "audit/filter.h"
#include "base/arena.h"
#include "base/host.h"
#include "base/mem.h"
#include "base/text.h"

#define SECRETS_LEN 256			     /* of one host's names */
#define AMOUNT_MAX ((UINT64_C(1) << 53) - 1) /* what any JSON reader takes */
#define HOST_COLUMN_MAX 48

struct sums {
	uint64_t allowed, denied, failed, sent, received;
};

struct row {
	struct slice host;
	struct sums sums;
	bool only_looked_up; /* its one denial is that of a lookup */
	uint8_t secrets[SECRETS_LEN];
	size_t secrets_len;
};

struct audit_tally {
	struct arena arena;
	void *tree; /* of rows, for tsearch() */
	struct row *rows[2 * AUDIT_TALLY_HOSTS_MAX];
	size_t count, refused; /* rows, and those that began with a refusal */
	struct sums others;
	uint64_t records, lost;
};

struct audit_tally *audit_tally_new(void)
{
	return NEW(struct audit_tally);
}

static void leave(UNUSED void *row)
{
}

void audit_tally_freep(struct audit_tally **t)
{
	if (*t == NULL)
		return;
	tdestroy((*t)->tree, leave);
	arena_fini(&(*t)->arena);
	free(TAKE(*t));
}

static int compare_hosts(const void *left, const void *right)
{
	const struct row *a = left, *b = right;
	size_t len = MIN(a->host.len, b->host.len);
	int order = len > 0 ? memcmp(a->host.ptr, b->host.ptr, len) : 0;

	return order != 0 ? order : (int)a->host.len - (int)b->host.len;
}

/* Denied names cost a guest nothing, so they cannot take the others' room. */
static struct row *row_of(struct audit_tally *t, const struct audit_record *r)
{
	struct row key = {slice_head(r->host, HOST_NAME_LEN)};
	struct row **found = tfind(&key, &t->tree, compare_hosts);
	bool refused = r->verdict != AUDIT_ALLOW;

	if (found != NULL)
		return *found;
	if ((refused ? t->refused : t->count - t->refused) ==
	    AUDIT_TALLY_HOSTS_MAX)
		return NULL;

	struct row *row = arena_alloc(&t->arena, 1, sizeof(*row));
	row->host = arena_copy(&t->arena, key.host);
	REQUIRE(tsearch(row, &t->tree, compare_hosts) != NULL);
	t->refused += refused;
	return t->rows[t->count++] = row;
}

static void grow(uint64_t *sum, uint64_t n)
{
	*sum = MIN(*sum + MIN(n, AMOUNT_MAX), AMOUNT_MAX);
}

static void add_sums(struct sums *to, const struct sums *s)
{
	grow(&to->allowed, s->allowed);
	grow(&to->denied, s->denied);
	grow(&to->failed, s->failed);
	grow(&to->sent, s->sent);
	grow(&to->received, s->received);
}

static uint64_t count_of(const struct sums *s)
{
	return s->allowed + s->denied + s->failed;
}

static struct slice secrets_of(const struct row *row)
{
	return slice_of(row->secrets, row->secrets_len);
}

static void add_secret(struct row *row, struct slice name)
{
	for (struct slice rest = secrets_of(row); rest.len > 0;)
		if (slice_eq(slice_cut(&rest, ','), name))
			return;
	if (name.len == 0 || row->secrets_len + 1 + name.len > SECRETS_LEN)
		return;
	if (row->secrets_len > 0)
		row->secrets[row->secrets_len++] = ',';
	memcpy(row->secrets + row->secrets_len, name.ptr, name.len);
	row->secrets_len += name.len;
}

static void add_loss(struct audit_tally *t, struct slice reason)
{
	uint64_t n = 0;

	if (slice_to_u64(slice_cut(&reason, ' '), AMOUNT_MAX, &n))
		grow(&t->lost, n);
}

void audit_tally_add(struct audit_tally *t, const struct audit_record *r)
{
	struct sums sums = {r->verdict == AUDIT_ALLOW, r->verdict == AUDIT_DENY,
			    r->verdict == AUDIT_ERROR, r->bytes_sent,
			    r->bytes_received};
	bool is_lookup = r->kind == AUDIT_DNS;

	if (audit_is_loss(r)) {
		add_loss(t, r->reason);
		return;
	}
	t->records++;
	/* Dials and good lookups only serve what is counted. */
	if (r->kind == AUDIT_SANDBOX || r->kind == AUDIT_DIAL ||
	    (is_lookup && r->verdict != AUDIT_DENY))
		return;

	struct row *row = row_of(t, r);
	if (row == NULL) {
		add_sums(&t->others, &sums);
		return;
	}
	if (is_lookup && count_of(&row->sums) > 0)
		return;
	if (row->only_looked_up && r->verdict == AUDIT_DENY)
		row->sums.denied--;
	row->only_looked_up = is_lookup;
	add_sums(&row->sums, &sums);
	for (struct slice rest = r->secret; rest.len > 0;)
		add_secret(row, slice_cut(&rest, ','));
}

static int compare_counts(const void *left, const void *right)
{
	const struct row *const *a = left, *const *b = right;
	uint64_t x = count_of(&(*a)->sums), y = count_of(&(*b)->sums);

	return x != y ? (x < y) - (x > y) : compare_hosts(*a, *b);
}

/* Returns the total. */
static struct sums sort(struct audit_tally *t)
{
	struct sums total = t->others;

	qsort(t->rows, t->count, sizeof(struct row *), compare_counts);
	for (size_t i = 0; i < t->count; i++)
		add_sums(&total, &t->rows[i]->sums);
	return total;
}

static void put_size(struct buf *out, uint64_t bytes)
{
	static const char units[] = "BKMGTP";
	double size = (double)bytes;
	size_t unit = 0;

	for (; size >= 1024; unit++)
		size /= 1024;
	buf_printf(out, " %8.*f%c", unit > 0, size, units[unit]);
}

static void put_line(struct buf *out, struct slice host, size_t width,
		     const struct sums *s, struct slice secrets)
{
	size_t start = buf_len(out);

	text_printable(out, host.len > 0 ? host : S("(no host)"));
	buf_printf(out, "%*s %8" PRIu64 " %8" PRIu64 " %8" PRIu64,
		   (int)(width - MIN(buf_len(out) - start, width)), "",
		   s->allowed, s->denied, s->failed);
	put_size(out, s->sent);
	put_size(out, s->received);
	buf_str(out, secrets.len > 0 ? "  " : "");
	text_printable(out, secrets);
	buf_u8(out, '\n');
}

void audit_tally_text(struct audit_tally *t, struct buf *out)
{
	static const struct slice others = S_INIT("(other hosts)");
	struct sums total = sort(t);
	size_t width = others.len;

	for (size_t i = 0; i < t->count; i++)
		width = MAX(width, MIN(t->rows[i]->host.len, HOST_COLUMN_MAX));
	buf_printf(out, "%-*s %8s %8s %8s %9s %9s  SECRETS\n", (int)width,
		   "HOST", "ALLOWED", "DENIED", "FAILED", "SENT", "RECEIVED");
	for (size_t i = 0; i < t->count; i++)
		put_line(out, t->rows[i]->host, width, &t->rows[i]->sums,
			 secrets_of(t->rows[i]));
	if (count_of(&t->others) > 0)
		put_line(out, others, width, &t->others, S(""));
	put_line(out, S("(total)"), width, &total, S(""));
	if (t->lost > 0)
		buf_printf(out, "Lost records, not counted: %" PRIu64 "\n",
			   t->lost);
}

static void put_members(struct buf *out, const struct sums *s)
{
	buf_printf(out,
		   "\"allowed\":%" PRIu64 ",\"denied\":%" PRIu64
		   ",\"failed\":%" PRIu64 ",\"bytes_sent\":%" PRIu64
		   ",\"bytes_received\":%" PRIu64,
		   s->allowed, s->denied, s->failed, s->sent, s->received);
}

static void put_object(struct buf *out, const struct row *row)
{
	buf_str(out, "{\"host\":");
	text_json(out, row->host);
	buf_u8(out, ',');
	put_members(out, &row->sums);
	buf_str(out, ",\"secrets\":[");
	for (struct slice rest = secrets_of(row); rest.len > 0;) {
		text_json(out, slice_cut(&rest, ','));
		buf_str(out, rest.len > 0 ? "," : "");
	}
	buf_str(out, "]}");
}

void audit_tally_json(struct audit_tally *t, struct buf *out)
{
	struct sums total = sort(t);

	buf_printf(out,
		   "{\"records\":%" PRIu64 ",\"lost\":%" PRIu64 ",\"total\":{",
		   t->records, t->lost);
	put_members(out, &total);
	buf_str(out, "},\"hosts\":[");
	for (size_t i = 0; i < t->count; i++) {
		buf_str(out, i > 0 ? "," : "");
		put_object(out, t->rows[i]);
	}
	buf_str(out, "],\"other_hosts\":{");
	put_members(out, &t->others);
	buf_str(out, "}}\n");
}
