/* The answers of the file routes, made from what a guest says. Distrusts it. */
#include <inttypes.h>
#include <sys/stat.h>

#include "server/data/file_call.h"

/* As JSON, with every byte escaped. */
#define ITEM_MAX ((size_t)16 * PATH_MAX)
#define LAST_TIME_MS INT64_C(253402300799999) /* in the year 9999 */

static json_t *time_json(uint64_t ms)
{
	return json_time(ms <= LAST_TIME_MS ? (int64_t)ms : 0);
}

static int answer_with(struct file_call *f, json_t *value)
{
	return call_answer(f->call, 200, value);
}

static int say_ok(struct file_call *f)
{
	return answer_with(f, json_pack("{sb}", "ok", true));
}

const struct file_answer answer_ok = {NULL, say_ok, .persists = true};

/* Lists, each the last member of an object */

static void begin_list(struct file_call *f, const json_t *members,
		       const char *name)
{
	AUTO(buf_fini) struct buf text = buf_new(ITEM_MAX);

	if (members != NULL)
		json_put(&text, members);
	f->begun = true;
	call_begin(f->call, 200, "application/json");
	/* All but the closing brace. */
	file_call_write(f, members != NULL ? slice_head(buf_slice(&text),
							buf_len(&text) - 1)
					   : S("{"));
	buf_clear(&text);
	buf_printf(&text, "%s\"%s\":[", members != NULL ? "," : "", name);
	file_call_write(f, buf_slice(&text));
}

static int add_item(struct file_call *f, const json_t *item)
{
	AUTO(buf_fini) struct buf text = buf_new(ITEM_MAX);

	if (f->count++ > 0)
		buf_u8(&text, ',');
	json_put(&text, item);
	if (text.bad || f->count > SERVICE_ENTRIES_MAX)
		return -1;
	file_call_write(f, buf_slice(&text));
	return 0;
}

static int end_list(struct file_call *f)
{
	if (!f->begun)
		return -1;
	file_call_write(f, S("]}"));
	return 0;
}

/* Entries */

static const char *type_name(uint32_t mode)
{
	if (S_ISREG(mode))
		return "file";
	if (S_ISDIR(mode))
		return "directory";
	return S_ISLNK(mode) ? "symlink" : "other";
}

/* NULL if the record is no entry. */
static json_t *entry_json(struct record *r)
{
	struct file_entry e = file_entry_get(&r->body);

	if (r->type != RECORD_ENTRY || !rd_done(&r->body) ||
	    e.path.len > PATH_MAX || e.link_target.len > PATH_MAX)
		return NULL;
	return json_pack(
		"{so so ss sI si so sI sI so sI}", "path", json_bytes(e.path),
		"name", json_bytes(service_file_name(e.path)), "file_type",
		type_name(e.mode), "size_bytes", (json_int_t)e.size, "mode",
		(int)(e.mode & ALLPERMS), "modified_at",
		time_json(e.modified_ms), "owner_uid", (json_int_t)e.uid,
		"owner_gid", (json_int_t)e.gid, "symlink_target",
		S_ISLNK(e.mode) ? json_bytes(e.link_target) : json_null(),
		"link_count", (json_int_t)e.links);
}

static int on_entry(struct file_call *f, struct record *r)
{
	json_t *entry = f->count++ == 0 ? entry_json(r) : NULL;

	return entry != NULL ? answer_with(f, json_pack("{so}", "entry", entry))
			     : -1;
}

const struct file_answer answer_entry = {on_entry, file_call_has_answer};

static int on_listed(struct file_call *f, struct record *r)
{
	AUTO(json_freep) json_t *entry = entry_json(r);

	if (entry == NULL)
		return -1;
	if (!f->begun)
		begin_list(f, NULL, "entries");
	return add_item(f, entry);
}

static int end_entries(struct file_call *f)
{
	return f->begun ? end_list(f)
			: answer_with(f, json_pack("{s[]}", "entries"));
}

const struct file_answer answer_entries = {on_listed, end_entries};

/* Content */

static int begin_content(struct file_call *f, struct record *r)
{
	struct call *c = f->call;

	f->left = rd_be64(&r->body);
	if (r->type != RECORD_SIZE || !rd_done(&r->body) ||
	    f->left > f->size_max)
		return -1;
	f->begun = c->reply.has_length = true;
	c->reply.length = f->left;
	call_begin(c, 200, "application/octet-stream");
	return 0;
}

static int on_content(struct file_call *f, struct record *r)
{
	struct slice data = r->body.rest;

	if (!f->begun)
		return begin_content(f, r);
	if (r->type != RECORD_DATA || data.len == 0 || data.len > f->left)
		return -1;
	f->left -= data.len;
	file_call_write(f, data);
	return 0;
}

static int end_content(struct file_call *f)
{
	return f->begun && f->left == 0 ? 0 : -1;
}

const struct file_answer answer_content = {on_content, end_content};

/* Writes */

static int on_written(struct file_call *f, struct record *r)
{
	bool agrees = r->type == RECORD_SIZE &&
		      rd_be64(&r->body) == f->bytes_sent && rd_done(&r->body);

	return f->count++ == 0 && f->all_sent && agrees ? 0 : -1;
}

static int say_bytes(struct file_call *f)
{
	if (f->count == 0)
		return -1;
	return answer_with(f, json_pack("{sI}", "bytes_written",
					(json_int_t)f->bytes_sent));
}

static int say_files(struct file_call *f)
{
	if (f->count == 0)
		return -1;
	return answer_with(
		f, json_pack("{sI}", "files_written", (json_int_t)f->nparts));
}

const struct file_answer answer_bytes_written = {on_written, say_bytes,
						 .persists = true};
const struct file_answer answer_files_written = {on_written, say_files,
						 .persists = true};

/* The journal */

static bool read_state(struct record *r, struct journal_state *out)
{
	*out = journal_state_get(&r->body);
	return r->type == RECORD_JOURNAL && rd_done(&r->body);
}

static json_t *monitoring_json(const struct journal_state *s)
{
	return json_pack("{sb so}", "monitoring_enabled", s->enabled,
			 "observed_since", time_json(s->observed_ms));
}

static int on_monitoring(struct file_call *f, struct record *r)
{
	struct journal_state state;

	if (f->count++ > 0 || !read_state(r, &state))
		return -1;
	return answer_with(f, monitoring_json(&state));
}

const struct file_answer answer_monitoring = {
	on_monitoring, file_call_has_answer, .persists = true};

static int begin_changes(struct file_call *f, struct record *r)
{
	struct journal_state s;

	if (!read_state(r, &s))
		return -1;

	AUTO(json_freep) json_t *members = monitoring_json(&s);
	json_t *cursor = s.enabled ? json_sprintf("%" PRIu64 ".%" PRIu64,
						  s.observed_ms, s.seq)
				   : json_null();
	json_object_update_new(members,
			       json_pack("{so so sb}", "retained_since",
					 time_json(s.retained_ms), "cursor",
					 cursor, "overflowed", s.overflowed));
	begin_list(f, members, "files");
	return 0;
}

static int on_change(struct file_call *f, struct record *r)
{
	if (!f->begun)
		return begin_changes(f, r);

	struct file_change c = file_change_get(&r->body);
	if (r->type != RECORD_CHANGE || !rd_done(&r->body))
		return -1;

	json_t *kinds = json_array();
	for (unsigned kind = 0; kind < CHANGE_KINDS; kind++)
		if (c.kinds & 1U << kind)
			json_array_append_new(
				kinds, json_string(service_change_name(kind)));
	AUTO(json_freep)
	json_t *item = json_pack("{so so so so}", "path", json_bytes(c.path),
				 "root", json_bytes(c.root), "last_modified_at",
				 time_json(c.at_ms), "kinds", kinds);
	return add_item(f, item);
}

const struct file_answer answer_changes = {on_change, end_list};
