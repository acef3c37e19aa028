#include "server/volumes/entry.h"

#include <sys/stat.h>

#include "server/data/service.h"

#define LATEST_MS UINT64_C(253402300799000) /* the end of the year 9999 */

/* The SDKs take no null. */
static json_t *time_of(uint64_t ms)
{
	return json_time((int64_t)MIN(MAX(ms, 1), LATEST_MS));
}

static const char *type_of(uint32_t mode)
{
	return S_ISREG(mode)   ? "file"
	       : S_ISDIR(mode) ? "directory"
	       : S_ISLNK(mode) ? "symlink"
			       : "unknown";
}

json_t *volume_entry_read(struct record *r)
{
	struct file_entry f = file_entry_get(&r->body);
	uint64_t accessed_ms = rd_be64(&r->body);
	uint64_t changed_ms = rd_be64(&r->body);

	if (r->type != RECORD_ENTRY || !rd_done(&r->body) || f.size > INT64_MAX)
		return NULL;
	return json_pack(
		"{so ss so sI si sI sI so so so so*}", "name",
		json_bytes(service_file_name(f.path)), "type", type_of(f.mode),
		"path", json_bytes(f.path), "size", (json_int_t)f.size, "mode",
		(int)(f.mode & ALLPERMS), "uid", (json_int_t)f.uid, "gid",
		(json_int_t)f.gid, "atime", time_of(accessed_ms), "mtime",
		time_of(f.modified_ms), "ctime", time_of(changed_ms), "target",
		S_ISLNK(f.mode) ? json_bytes(f.link_target) : NULL);
}
