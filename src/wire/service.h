/*
 * What the guest's services read and write: files, watches and ports. A service
 * is named by its first argument, and speaks in records on its standard input
 * and output. The host believes nothing that it hears.
 *
 * A record is: u8 type, be32 body length, body. Output ends with DONE or
 * FAILED. A snapshot preserves an old guest, so a format that changes gets a
 * new name.
 *
 *   stat PATH                    ENTRY
 *   list PATH DEPTH              ENTRY...
 *   read PATH OFFSET LENGTH      SIZE, DATA...
 *   write                        reads (FILE, DATA...)..., DONE; then SIZE
 *   mkdir PATH PARENTS
 *   remove PATH RECURSIVE
 *   rename OLD NEW
 *   watch PATH RECURSIVE         READY, EVENT...
 *   connect PORT                 READY, DATA...; reads DATA..., DONE
 *                                (empty DATA: the port will send no more)
 *   journal-start RULE...        JOURNAL
 *   journal-stop                 JOURNAL
 *   journal-read MS EPOCH SEQ    JOURNAL, CHANGE...
 *
 * Numbers and booleans are decimal. A RULE is an enum journal_rule and its
 * text.
 *
 * These behave as E2B's do, with root's access to files. They clean ".." out
 * of a relative path, and make missing folders.
 *
 *   envd-stat PATH               DETAILS
 *   envd-list PATH DEPTH         DETAILS...
 *   envd-read PATH FIRST COUNT   SIZE of the file, SIZE, DATA...
 *                                (with FIRST "end", the last COUNT bytes)
 *   envd-write KEY=VALUE...      reads (FILE, DATA...)..., DONE; DETAILS...
 *   envd-mkdir PATH              DETAILS
 *   envd-remove PATH
 *   envd-rename OLD NEW          DETAILS
 *   envd-usage                   SIZE thrice: used and all of the home's file
 *                                system, and the page cache
 *   envd-watch PATH RECURSIVE DETAILED          READY, NOTICE...
 *   envd-watcher-start PATH RECURSIVE DETAILED ID
 *   envd-watcher-read ID         NOTICE...
 *   envd-watcher-stop ID
 */
#pragma once

#include <limits.h>

#include "base/buf.h"
#include "base/err.h"
#include "base/reader.h"

#define SERVICE_ENVD "envd-"

#define RECORD_HEAD_LEN 5
#define RECORD_BODY_MAX (64 * KIB - RECORD_HEAD_LEN)

#define SERVICE_ENTRIES_MAX 10000 /* in a listing, or in the journal */
#define SERVICE_FILES_MAX 256	  /* in one write */

enum record_type {
	RECORD_DONE = 1,
	RECORD_FAILED, /* u8 enum service_fault, the cause as text */
	RECORD_READY,
	RECORD_DATA,
	RECORD_SIZE,	/* be64 bytes */
	RECORD_ENTRY,	/* struct file_entry */
	RECORD_FILE,	/* u8 set of enum write_flag, be16 mode, the path */
	RECORD_EVENT,	/* u8 enum change_kind, the path */
	RECORD_JOURNAL, /* struct journal_state */
	RECORD_CHANGE,	/* struct file_change */
	RECORD_DETAILS, /* struct file_details */
	/* u8 enum change_kind, str16 relative path, perhaps file_details */
	RECORD_NOTICE,
};

enum service_fault {
	FAULT_OTHER,
	FAULT_INVALID,
	FAULT_MISSING,
	FAULT_DENIED,
	FAULT_EXISTS,
	FAULT_FULL,
	FAULT_UNREACHABLE, /* nothing listens on the port */
	FAULT_COUNT,
};

enum write_flag {
	WRITE_APPEND = 1,
	WRITE_PARENTS = 2,
	WRITE_MODE = 4, /* or else a file keeps its own, or gets 0644 */
};

enum change_kind {
	CHANGE_CREATED,
	CHANGE_MODIFIED,
	CHANGE_REMOVED,
	CHANGE_RENAMED,
	CHANGE_CHMOD,
	CHANGE_UNKNOWN, /* changes beneath the path were missed */
	CHANGE_KINDS,
};

enum journal_rule {
	JOURNAL_ROOT = 'r',
	JOURNAL_INCLUDE = 'i',
	JOURNAL_EXCLUDE = 'x',
};

struct record {
	uint8_t type;
	struct reader body;
};

struct file_entry {
	struct slice path, link_target;
	uint32_t mode; /* with the type, as in stat(2) */
	uint32_t uid, gid, links;
	uint64_t size, modified_ms;
};

struct file_details {
	struct file_entry entry; /* whose link_target is absolute */
	uint32_t target_mode;	 /* after links; 0 if they lead nowhere */
	struct slice owner, group;
	struct slice metadata; /* str8 key and str16 value, for each */
};

struct journal_state {
	bool enabled, overflowed;
	uint64_t observed_ms; /* when it began; also the cursor's epoch */
	uint64_t retained_ms; /* nothing later has been forgotten */
	uint64_t seq;	      /* of the latest change */
};

struct file_change {
	struct slice path, root;
	uint64_t at_ms;
	uint8_t kinds; /* a bit for each enum change_kind */
};

/* Appends a record whose body is at most RECORD_BODY_MAX. */
void record_put(struct buf *out, enum record_type type, struct slice body);

/* Puts records together from pieces. A zeroed one is ready. */
struct record_reader {
	struct buf held;
	bool delivered;
};

/*
 * Takes from *in until a record is whole: 1, and *out is valid until the next
 * call; or 0 once the input is used up. Nothing may follow -1.
 */
MUST_CHECK int record_read(struct record_reader *r, struct slice *in,
			   struct record *out, struct err *e);
void record_reader_fini(struct record_reader *r);

/* Readers borrow from r, and mark it bad on failure. */
void file_entry_put(struct buf *out, const struct file_entry *f);
struct file_entry file_entry_get(struct reader *r);
void file_details_put(struct buf *out, const struct file_details *d);
struct file_details file_details_get(struct reader *r);
void journal_state_put(struct buf *out, const struct journal_state *j);
struct journal_state journal_state_get(struct reader *r);
void file_change_put(struct buf *out, const struct file_change *c);
struct file_change file_change_get(struct reader *r);
