#include "audit/summary.h"

#include <inttypes.h>
#include <unistd.h>

#include "audit/stand_in.h"
#include "base/arena.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"

#define TOPIC_ENTRIES_MAX 10
#define ENTRY_TEXT_MAX 300

enum topic {
	TOPIC_DENIED,
	TOPIC_REJECTED, /* a 401 or 403 where a credential was due */
	TOPIC_FAILED,
	TOPIC_STAND_IN, /* went out, and no secret with it */
	TOPIC_COUNT,
};

/* The first of several records that call for the same advice. */
struct entry {
	struct arena texts;
	struct audit_record r;
};

/* Each topic has its own room, so that a flood of one cannot hide another. */
struct list {
	struct entry entries[TOPIC_ENTRIES_MAX];
	size_t len;
	uint64_t left_out;
};

struct audit_summary {
	struct list lists[TOPIC_COUNT];
};

struct audit_summary *audit_summary_new(void)
{
	return NEW(struct audit_summary);
}

void audit_summary_free(struct audit_summary *s)
{
	for (size_t t = 0; s != NULL && t < TOPIC_COUNT; t++)
		for (size_t i = 0; i < s->lists[t].len; i++)
			arena_fini(&s->lists[t].entries[i].texts);
	free(s);
}

/* TOPIC_COUNT if the record is of no concern. */
static enum topic topic_of(const struct audit_record *r)
{
	if (r->kind == AUDIT_SANDBOX)
		return TOPIC_COUNT;
	if (r->verdict != AUDIT_ALLOW)
		return r->verdict == AUDIT_DENY ? TOPIC_DENIED : TOPIC_FAILED;
	if (r->stand_ins.len > 0 && r->secret.len == 0)
		return TOPIC_STAND_IN;
	if ((r->status == 401 || r->status == 403) &&
	    (r->secret.len > 0 || r->near_miss.len > 0))
		return TOPIC_REJECTED;
	return TOPIC_COUNT;
}

static bool same(struct slice kept, struct slice text)
{
	return slice_eq(kept, slice_head(text, ENTRY_TEXT_MAX));
}

/* Whether kept, on the same host, already says what r would. */
static bool covers(const struct audit_record *kept,
		   const struct audit_record *r)
{
	if (r->kind == AUDIT_DNS)
		return true;
	if (topic_of(r) == TOPIC_STAND_IN)
		return same(kept->stand_ins, r->stand_ins);
	if (r->verdict == AUDIT_ALLOW)
		return kept->status == r->status &&
		       same(kept->secret, r->secret) &&
		       same(kept->near_miss, r->near_miss);
	return same(kept->remedy, r->remedy) &&
	       (r->remedy.len > 0 || same(kept->reason, r->reason));
}

static struct slice keep(struct entry *entry, struct slice text)
{
	return arena_copy(&entry->texts, slice_head(text, ENTRY_TEXT_MAX));
}

static void entry_set(struct entry *entry, const struct audit_record *r)
{
	arena_fini(&entry->texts);
	entry->r = (struct audit_record){
		.kind = r->kind,
		.verdict = r->verdict,
		.port = r->port,
		.status = r->status,
	};
	entry->r.host = keep(entry, r->host);
	entry->r.method = keep(entry, r->method);
	entry->r.path = keep(entry, r->path);
	entry->r.secret = keep(entry, r->secret);
	entry->r.near_miss = keep(entry, r->near_miss);
	entry->r.stand_ins = keep(entry, r->stand_ins);
	entry->r.reason = keep(entry, r->reason);
	entry->r.remedy = keep(entry, r->remedy);
}

void audit_summary_add(struct audit_summary *s, const struct audit_record *r)
{
	enum topic topic = topic_of(r);

	if (topic == TOPIC_COUNT)
		return;
	struct list *list = &s->lists[topic];
	for (size_t i = 0; i < list->len; i++) {
		struct entry *entry = &list->entries[i];

		if (!same(entry->r.host, r->host))
			continue;
		/* The connection that follows a lookup knows the port. */
		if (entry->r.kind == AUDIT_DNS)
			entry_set(entry, r);
		if (covers(&entry->r, r))
			return;
	}
	if (list->len < TOPIC_ENTRIES_MAX)
		entry_set(&list->entries[list->len++], r);
	else
		list->left_out++;
}

static void put_text(struct buf *out, const char *before, struct slice text,
		     const char *after)
{
	if (text.len == 0)
		return;
	buf_str(out, before);
	text_printable(out, text);
	buf_str(out, after);
}

static void put_host(struct buf *out, const struct audit_record *r)
{
	bool v6 = slice_has(r->host, ':');

	put_text(out, v6 ? "[" : "", r->host, v6 ? "]" : "");
	if (r->host.len == 0)
		buf_str(out, "a connection");
	else if (r->port != 0 && r->port != 80 && r->port != 443)
		buf_printf(out, ":%u", r->port);
}

static void put_denied(struct buf *out, const struct audit_record *r)
{
	/*
	 * An option admits a whole host, so then the request does not matter.
	 */
	bool by_option = slice_starts(r->remedy, S("--"));

	buf_str(out, "denied ");
	if (!by_option)
		put_text(out, "", r->method, " ");
	put_host(out, r);
	if (!by_option && slice_starts(r->path, S("/")))
		put_text(out, "", r->path, "");
	put_text(out, ": ", r->reason, "");
	put_text(out, by_option ? "; allow it with " : "; ", r->remedy, "");
}

static void put_rejected(struct buf *out, const struct audit_record *r)
{
	put_host(out, r);
	buf_printf(out, " answered %u", r->status);
	put_text(out, " to ", r->method, "");
	put_text(out, " ", r->path, "");
	if (r->secret.len > 0)
		put_text(out, ", sent with the secret ", r->secret,
			 "; check its value and its permissions");
	else
		put_text(out, ", sent with no credential; nearest rule ",
			 r->near_miss, "");
}

static void put_failed(struct buf *out, const struct audit_record *r)
{
	put_host(out, r);
	buf_str(out, " failed");
	put_text(out, ": ", r->reason, "");
	put_text(out, slice_starts(r->remedy, S("--")) ? "; try " : "; ",
		 r->remedy, "");
}

static void put_stand_in(struct buf *out, const struct audit_record *r)
{
	struct slice list = r->stand_ins;
	struct carriage c = {0};

	put_host(out, r);
	buf_str(out, " got a stand-in");
	if (carriage_next(&list, &c)) {
		put_text(out, " for ", c.secret, "");
		put_text(out, " in ", c.place, "");
	}
	buf_str(out, ", and no secret; `airlock policy learn` proposes a rule");
}

void audit_summary_format(const struct audit_summary *s, struct buf *out)
{
	static const struct {
		void (*put)(struct buf *out, const struct audit_record *r);
		const char *plural;
	} topics[TOPIC_COUNT] = {
		[TOPIC_DENIED] = {put_denied, "denials"},
		[TOPIC_REJECTED] = {put_rejected, "rejected requests"},
		[TOPIC_FAILED] = {put_failed, "failures"},
		[TOPIC_STAND_IN] = {put_stand_in, "stand-ins"},
	};

	for (size_t t = 0; t < TOPIC_COUNT; t++) {
		const struct list *list = &s->lists[t];

		for (size_t i = 0; i < list->len; i++) {
			buf_str(out, "airlock: ");
			topics[t].put(out, &list->entries[i].r);
			buf_u8(out, '\n');
		}
		if (list->left_out > 0)
			buf_printf(out,
				   "airlock: further %s: %" PRIu64
				   "; see `airlock audit`\n",
				   topics[t].plural, list->left_out);
	}
}

void audit_summary_print(const struct audit_summary *s)
{
	AUTO(buf_fini) struct buf text = buf_new(AUDIT_SUMMARY_MAX);
	struct err ignored;

	audit_summary_format(s, &text);
	if (fd_write_all(STDERR_FILENO, buf_slice(&text), &ignored) < 0)
		return; /* there is nobody left to tell */
}
