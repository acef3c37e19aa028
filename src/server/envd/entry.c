#include "server/envd/entry.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "server/data/service.h"

#define LAST_TIME_MS UINT64_C(253402300799999) /* in the year 9999 */

/* As Go prints a mode. */
static json_t *permissions_json(uint32_t mode)
{
	const struct {
		bool applies;
		char letter;
	} marks[] = {
		{S_ISDIR(mode), 'd'},
		{S_ISLNK(mode), 'L'},
		{S_ISBLK(mode) || S_ISCHR(mode), 'D'},
		{S_ISFIFO(mode), 'p'},
		{S_ISSOCK(mode), 'S'},
		{mode & S_ISUID, 'u'},
		{mode & S_ISGID, 'g'},
		{S_ISCHR(mode), 'c'},
		{mode & S_ISVTX, 't'},
	};
	char room[ARRAY_LEN(marks) + 9];
	struct buf text = buf_over(room, sizeof(room));

	for (size_t i = 0; i < ARRAY_LEN(marks); i++)
		if (marks[i].applies)
			buf_u8(&text, (uint8_t)marks[i].letter);
	if (buf_len(&text) == 0)
		buf_u8(&text, '-');
	for (unsigned i = 0; i < 9; i++)
		buf_u8(&text,
		       mode & S_IRUSR >> i ? (uint8_t) "rwx"[i % 3] : '-');
	return json_bytes(buf_slice(&text));
}

/* NULL if there is none. What is not UTF-8 is left out. */
static json_t *metadata_json(struct slice pairs)
{
	AUTO(json_freep) json_t *all = json_object();

	for (struct reader r = rd_new(pairs); rd_more(&r);) {
		struct slice key = rd_str8(&r), value = rd_str16(&r);

		if (!r.bad && key.len > 0)
			json_object_setn_new(
				all, (const char *)key.ptr, key.len,
				json_stringn(value.len > 0
						     ? (const char *)value.ptr
						     : "",
					     value.len));
	}
	return json_object_size(all) > 0 ? TAKE(all) : NULL;
}

/* A link has its target's type: older SDKs list only files and folders. */
static json_t *details_json(struct reader *r)
{
	struct file_details d = file_details_get(r);
	const struct file_entry *e = &d.entry;
	bool is_link = S_ISLNK(e->mode);

	if (!rd_done(r))
		return NULL;
	return json_pack(
		"{so ss* so so si so so so so so* so* so*}", "name",
		json_bytes(service_file_name(e->path)), "type",
		S_ISREG(d.target_mode)	 ? "FILE_TYPE_FILE"
		: S_ISDIR(d.target_mode) ? "FILE_TYPE_DIRECTORY"
					 : NULL,
		"path", json_bytes(e->path), "size",
		json_sprintf("%" PRIu64, e->size), "mode",
		(int)(d.target_mode & ACCESSPERMS), "permissions",
		permissions_json(e->mode), "owner", json_bytes(d.owner),
		"group", json_bytes(d.group), "modifiedTime",
		json_time((int64_t)MAX(MIN(e->modified_ms, LAST_TIME_MS), 1)),
		"symlinkTarget", is_link ? json_bytes(e->link_target) : NULL,
		"isSymlink", is_link ? json_true() : NULL, "metadata",
		metadata_json(d.metadata));
}

json_t *entry_json(struct record *r)
{
	return r->type == RECORD_DETAILS ? details_json(&r->body) : NULL;
}

/* An older SDK fails on any field that it has not asked for. */
json_t *entry_brief_json(struct record *r)
{
	struct file_details d = file_details_get(&r->body);

	if (r->type != RECORD_DETAILS || !rd_done(&r->body))
		return NULL;
	return json_pack("{so ss so so*}", "name",
			 json_bytes(service_file_name(d.entry.path)), "type",
			 "file", "path", json_bytes(d.entry.path), "metadata",
			 metadata_json(d.metadata));
}

json_t *entry_event_json(struct record *r)
{
	static const char *const types[CHANGE_UNKNOWN] = {
		[CHANGE_CREATED] = "EVENT_TYPE_CREATE",
		[CHANGE_MODIFIED] = "EVENT_TYPE_WRITE",
		[CHANGE_REMOVED] = "EVENT_TYPE_REMOVE",
		[CHANGE_RENAMED] = "EVENT_TYPE_RENAME",
		[CHANGE_CHMOD] = "EVENT_TYPE_CHMOD",
	};
	uint8_t kind = rd_u8(&r->body);
	struct slice name = rd_str16(&r->body);
	json_t *entry = NULL;

	if (r->type != RECORD_NOTICE || r->body.bad)
		return NULL;
	if (kind >= ARRAY_LEN(types))
		return json_null();
	if (rd_more(&r->body) && (entry = details_json(&r->body)) == NULL)
		return NULL;
	return json_pack("{so ss so*}", "name", json_bytes(name), "type",
			 types[kind], "entry", entry);
}
