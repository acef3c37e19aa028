/*
 * The keeper's file in a capture: what the next keeper must know to go on with
 * the sandbox. It never holds a policy or a secret. It is sealed with the rest
 * of a snapshot, and is read as if it were not.
 */
#pragma once

#include "sandbox/folder.h"
#include "wire/resident.h"

#define RECORD_FILE "record"
#define RECORD_VERSION 1
#define RECORD_MAX (256 * MIB)

struct record {
	bool full; /* the capture has memory */
	char runtime[32];
	char digest[80]; /* of the template; empty for "host" */
	char ca_id[SANDBOX_ID_LEN + 1];
	struct slice names;	/* of broker_save() */
	struct slice processes; /* of link_save(), if it is full */
	struct slice sessions;	/* of jobs_save() */
};

void record_encode(const struct record *r, struct buf *out);
/* *out borrows from bytes. */
MUST_CHECK int record_decode(struct slice bytes, struct record *out,
			     struct err *e);
