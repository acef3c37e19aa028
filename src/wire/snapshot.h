/*
 * How sandbox/snapshot.c calls airlock-snapshot. The arguments are
 * SNAPSHOT_CALL and the caller's process id. One memory file holds the request,
 * and the program appends its answer. Fields are those of base/reader.h.
 *
 *   request  be32 protocol, u8 verb, and str16 each: state folder, key file,
 *            tenant, id, other
 *   answer   u8 0 and the verb's fields; or u8 1, u8 enum err_code, be16 errno,
 *            str16 text
 */
#pragma once

/* A keeper can outlive an upgrade, and then runs the newer program. */
#define SNAPSHOT_PROTOCOL 1

#define SNAPSHOT_PROGRAM "airlock-snapshot"
#define SNAPSHOT_CALL "--call"
#define SNAPSHOT_FD_CALL 3
#define SNAPSHOT_FD_FOLDER 4
#define SNAPSHOT_REQUEST_MAX (16 * KIB)
#define SNAPSHOT_ANSWER_MAX (256 * MIB)

enum snapshot_verb {
	/* other: the parent -> be64 size, be64 stored, u8 was whole */
	SNAPSHOT_SAVE = 1,
	SNAPSHOT_LOAD, /* other: a file to leave out -> the same */
	SNAPSHOT_STAT, /* -> the same */
	SNAPSHOT_REMOVE,
	SNAPSHOT_LIST,	  /* -> for each: str8 id, be64 when it was saved */
	SNAPSHOT_COLLECT, /* other: any if thorough -> be64 freed, be64 busy */
};
