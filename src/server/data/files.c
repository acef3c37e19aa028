/* The routes for a sandbox's files: each request becomes a file_call. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include "server/data/base64.h"
#include "server/data/file_call.h"
#include "server/sandboxes.h"

#define CONTENT_MAX (16 * MIB) /* of a read or a write in JSON */
#define BATCH_MAX (3 * MIB)
#define WRITE_BODY_MAX (24 * MIB)
#define BATCH_BODY_MAX (8 * MIB)
#define RULES_MAX 64 /* of each kind */

#define PATH_FIELD(name, ...) FIELD(name, true, 1, PATH_MAX - 1, __VA_ARGS__)

static const char *const default_roots[] = {"/home/user", "/tmp", NULL};
static const char *const default_excludes[] = {
	".git", "node_modules", "__pycache__", ".cache", ".venv",
	".npm", "*.pyc",	"*.swp",       NULL};

static void add_number(struct file_call *f, int64_t n)
{
	file_call_add(f, service_number(f->call, (uint64_t)n));
}

/* The last step of reading any request. */
static int finish(struct file_call *f)
{
	if (field_string(f->call, FIELD("user", .max = LOGIN_NAME_MAX - 1),
			 &f->user) < 0)
		return -1;
	return sandboxes_use(f->call);
}

static int add_path(struct file_call *f, const char *name)
{
	const char *path = NULL;

	if (field_string(f->call, PATH_FIELD(name), &path) < 0)
		return -1;
	file_call_add(f, path);
	return 0;
}

static int add_int(struct file_call *f, const struct field *field, int64_t n)
{
	if (field_int(f->call, field, &n) < 0)
		return -1;
	add_number(f, n);
	return 0;
}

static int add_bool(struct file_call *f, const char *name, bool value)
{
	if (field_bool(f->call, FIELD(name), &value) < 0)
		return -1;
	add_number(f, value);
	return 0;
}

static int stat_file(struct call *c)
{
	struct file_call *f = file_call_new(c, "stat", &answer_entry);

	return add_path(f, "path") < 0 ? -1 : finish(f);
}

static int list_folder(struct call *c)
{
	struct file_call *f = file_call_new(c, "list", &answer_entries);

	if (add_path(f, "path") < 0 || add_int(f, FIELD("depth"), 1) < 0)
		return -1;
	return finish(f);
}

static int read_file(struct call *c)
{
	struct file_call *f = file_call_new(c, "read", &answer_content);
	int64_t length = 0;

	if (add_path(f, "path") < 0 || add_int(f, FIELD("offset"), 0) < 0 ||
	    field_int(c, FIELD("length", true, 1, CONTENT_MAX), &length) < 0)
		return -1;
	add_number(f, length);
	f->size_max = (uint64_t)length;
	return finish(f);
}

static int make_folder(struct call *c)
{
	struct file_call *f = file_call_new(c, "mkdir", &answer_ok);

	if (add_path(f, "path") < 0 || add_bool(f, "parents", true) < 0)
		return -1;
	return finish(f);
}

static int remove_file(struct call *c)
{
	struct file_call *f = file_call_new(c, "remove", &answer_ok);

	if (add_path(f, "path") < 0 || add_bool(f, "recursive", false) < 0)
		return -1;
	return finish(f);
}

static int rename_file(struct call *c)
{
	struct file_call *f = file_call_new(c, "rename", &answer_ok);

	if (add_path(f, "old_path") < 0 || add_path(f, "new_path") < 0)
		return -1;
	return finish(f);
}

/* Writes */

static struct file_part *add_parts(struct file_call *f, size_t count)
{
	f->parts = arena_alloc(&f->call->arena, count, sizeof(*f->parts));
	f->nparts = count;
	return f->parts;
}

static uint8_t write_flags(bool append, bool parents)
{
	return (append ? WRITE_APPEND : 0) | (parents ? WRITE_PARENTS : 0);
}

/* From the request itself, or from one of its entries. */
static int read_part(struct call *c, json_t *in, const char *prefix,
		     struct file_part *out)
{
	char path[64], data[64], appends[64];
	bool append = false, parents = false;

	snprintf(path, sizeof(path), "%spath", prefix);
	snprintf(data, sizeof(data), "%sdata_base64", prefix);
	snprintf(appends, sizeof(appends), "%sappend", prefix);
	if (field_string(c, PATH_FIELD(path, in), &out->path) < 0 ||
	    field_base64(c, FIELD(data, true, 0, CONTENT_MAX, in),
			 &out->base64) < 0 ||
	    field_bool(c, FIELD(appends, .in = in), &append) < 0 ||
	    field_bool(c, FIELD("parents"), &parents) < 0)
		return -1;
	out->flags = write_flags(append, parents);
	return 0;
}

static int write_file(struct call *c)
{
	struct file_call *f = file_call_new(c, "write", &answer_bytes_written);

	return read_part(c, NULL, "", add_parts(f, 1)) < 0 ? -1 : finish(f);
}

static int read_entry(struct call *c, json_t *entry, size_t index,
		      struct file_part *out)
{
	char prefix[32];

	snprintf(prefix, sizeof(prefix), "entries[%zu].", index);
	if (!json_is_object(entry))
		return call_fail_field(c, API_SHAPE, "entries",
				       "entries must be an array of objects");
	if (read_part(c, entry, prefix, out) < 0)
		return -1;
	if (out->flags == write_flags(true, true))
		return call_fail_field(
			c, API_INVALID, "parents",
			"parents does not go with an entry that appends");
	return 0;
}

static int write_batch(struct call *c)
{
	struct file_call *f = file_call_new(c, "write", &answer_files_written);
	json_t *entries = NULL, *entry;
	size_t i, bytes = 0;

	if (field_array(c, FIELD("entries", true, 1, SERVICE_FILES_MAX),
			&entries) < 0)
		return -1;
	add_parts(f, json_array_size(entries));
	json_array_foreach(entries, i, entry) {
		if (read_entry(c, entry, i, &f->parts[i]) < 0)
			return -1;
		bytes += base64_size(f->parts[i].base64);
	}
	if (bytes > BATCH_MAX)
		return call_fail_field(
			c, API_INVALID, "entries",
			"entries must hold at most %zu bytes in all",
			BATCH_MAX);
	return finish(f);
}

/* Transfers, whose fields are in the query */

static int read_query(struct call *c, const char **path)
{
	const char *user = call_query(c, "user");

	*path = call_query(c, "path");
	if (*path == NULL || **path == '\0' || strlen(*path) >= PATH_MAX)
		return call_fail_field(
			c, API_INVALID, "path",
			"the query must have a path of 1 to %d bytes",
			PATH_MAX - 1);
	if (user != NULL && strlen(user) >= LOGIN_NAME_MAX)
		return call_fail_field(c, API_INVALID, "user",
				       "user is too long");
	((struct file_call *)c->state)->user = user;
	return 0;
}

static int query_bool(struct call *c, const char *name, bool *out)
{
	const char *word = call_query(c, name);

	if (word == NULL)
		return 0;
	*out = strcasecmp(word, "true") == 0;
	if (!*out && strcasecmp(word, "false") != 0)
		return call_fail_field(c, API_INVALID, name,
				       "%s must be true or false", name);
	return 0;
}

static int query_mode(struct call *c, struct file_part *out)
{
	const char *text = call_query(c, "mode");

	if (text == NULL)
		return 0;

	size_t digits = strspn(text, "01234567");
	unsigned long mode = strtoul(text, NULL, 8);
	if (digits == 0 || text[digits] != '\0' || mode > ACCESSPERMS)
		return call_fail_field(c, API_INVALID, "mode",
				       "mode must be octal, from 0 to 0777");
	out->flags |= WRITE_MODE;
	out->mode = (uint16_t)mode;
	return 0;
}

static int download(struct call *c)
{
	struct file_call *f = file_call_new(c, "read", &answer_content);
	const char *path;

	if (read_query(c, &path) < 0)
		return -1;
	file_call_add(f, path);
	add_number(f, 0);
	add_number(f, INT64_MAX);
	f->size_max = INT64_MAX;
	return sandboxes_use(c);
}

static int upload(struct call *c)
{
	struct file_part *part =
		add_parts(file_call_new(c, "write", &answer_bytes_written), 1);
	bool append = false, parents = true;

	if (read_query(c, &part->path) < 0 ||
	    query_bool(c, "append", &append) < 0 ||
	    query_bool(c, "parents", &parents) < 0)
		return -1;
	part->flags = write_flags(append, parents);
	return query_mode(c, part) < 0 ? -1 : sandboxes_use(c);
}

/* The journal */

static void add_rules(struct file_call *f, enum journal_rule kind,
		      const char *const *texts)
{
	char rule[1 + PATH_MAX];

	for (; texts != NULL && *texts != NULL; texts++) {
		snprintf(rule, sizeof(rule), "%c%s", kind, *texts);
		file_call_add(f, rule);
	}
}

static int read_rules(struct file_call *f, const char *name,
		      enum journal_rule kind, const char *const *otherwise)
{
	struct strings texts = {0};

	if (field_strings(f->call, FIELD(name, .max = RULES_MAX), &texts) < 0)
		return -1;
	for (size_t i = 0; i < texts.n; i++)
		if (texts.items[i][0] == '\0' ||
		    strlen(texts.items[i]) >= PATH_MAX)
			return call_fail_field(
				f->call, API_INVALID, name,
				"each of %s must have 1 to %d bytes", name,
				PATH_MAX - 1);
	add_rules(f, kind, texts.n > 0 ? texts.items : otherwise);
	return 0;
}

static int enable_changes(struct call *c)
{
	struct file_call *f =
		file_call_new(c, "journal-start", &answer_monitoring);
	bool use_defaults = true;

	if (read_rules(f, "roots", JOURNAL_ROOT, default_roots) < 0 ||
	    read_rules(f, "include_globs", JOURNAL_INCLUDE, NULL) < 0 ||
	    read_rules(f, "exclude_globs", JOURNAL_EXCLUDE, NULL) < 0 ||
	    field_bool(c, FIELD("use_default_excludes"), &use_defaults) < 0)
		return -1;
	add_rules(f, JOURNAL_EXCLUDE, use_defaults ? default_excludes : NULL);
	return finish(f);
}

static int disable_changes(struct call *c)
{
	return finish(file_call_new(c, "journal-stop", &answer_monitoring));
}

/* RFC 3339, 5.6. A time before 1970 is 0. */
static bool parse_time(const char *text, int64_t *ms)
{
	struct tm parts = {0};
	const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
	int64_t fraction = 0;

	if (rest != NULL && *rest == '.')
		for (int worth = 100; *++rest >= '0' && *rest <= '9';
		     worth /= 10)
			fraction += (int64_t)(*rest - '0') * worth;
	if (rest == NULL || (rest = strptime(rest, "%z", &parts)) == NULL ||
	    *rest != '\0')
		return false;

	int64_t offset_s = parts.tm_gmtoff;
	*ms = MAX((timegm(&parts) - offset_s) * 1000 + fraction, 0);
	return true;
}

static int add_cursor(struct file_call *f, const char *cursor)
{
	struct slice rest = slice_str(cursor != NULL ? cursor : "0.0");
	uint64_t epoch, seq;

	if (!slice_to_u64(slice_cut(&rest, '.'), INT64_MAX, &epoch) ||
	    !slice_to_u64(rest, INT64_MAX, &seq))
		return call_fail_field(
			f->call, API_INVALID, "cursor",
			"cursor must be that of an earlier answer");
	add_number(f, (int64_t)epoch);
	add_number(f, (int64_t)seq);
	return 0;
}

static int list_modified(struct call *c)
{
	struct file_call *f = file_call_new(c, "journal-read", &answer_changes);
	const char *since = NULL, *cursor = NULL;
	int64_t window_s = 0, since_ms = 0;

	if (field_int(c, FIELD("window_seconds", false, 1, UINT32_MAX),
		      &window_s) < 0 ||
	    field_string(c, FIELD("since"), &since) < 0 ||
	    field_string(c, FIELD("cursor"), &cursor) < 0)
		return -1;
	if ((window_s > 0) + (since != NULL) + (cursor != NULL) > 1)
		return call_fail_field(
			c, API_INVALID, cursor != NULL ? "cursor" : "since",
			"give at most one of window_seconds, since and cursor");
	if (since != NULL && !parse_time(since, &since_ms))
		return call_fail_field(
			c, API_INVALID, "since",
			"since must be a time such as 2030-01-31T12:00:00Z");
	add_number(f, window_s > 0 ? MAX(now_ms() - window_s * 1000, 0)
				   : since_ms);
	return add_cursor(f, cursor) < 0 ? -1 : finish(f);
}

#define FILES "/v1/sandboxes/{id}/files"
#define VERB(name, ...)                                                        \
	{                                                                      \
		"POST", FILES ":" name, ACCESS_KEY, BODY_JSON,                 \
			.of_sandbox = true, .then = file_call_start,           \
			__VA_ARGS__                                            \
	}

const struct route file_routes[] = {
	VERB("stat", .work = stat_file),
	VERB("list", .work = list_folder),
	VERB("read", .work = read_file),
	VERB("write", .work = write_file, .keyed_s = KEYED_MINUTE,
	     .at_most_once = true, .body_max = WRITE_BODY_MAX),
	VERB("write_batch", .work = write_batch, .keyed_s = KEYED_MINUTE,
	     .at_most_once = true, .body_max = BATCH_BODY_MAX),
	VERB("mkdir", .work = make_folder, .keyed_s = KEYED_NEVER),
	VERB("remove", .work = remove_file, .keyed_s = KEYED_NEVER),
	VERB("rename", .work = rename_file, .keyed_s = KEYED_MINUTE,
	     .at_most_once = true),
	VERB("changes_enable", .work = enable_changes, .keyed_s = KEYED_NEVER),
	VERB("changes_disable", .work = disable_changes,
	     .keyed_s = KEYED_NEVER),
	VERB("modified", .work = list_modified),
	{"GET", FILES, ACCESS_KEY, .writes = true, .of_sandbox = true,
	 .work = download, .then = file_call_start},
	{"PUT", FILES, ACCESS_KEY, BODY_STREAMED, .of_sandbox = true,
	 .work = upload, .then = file_call_start},
	{0},
};
