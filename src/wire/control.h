/*
 * What is asked of a running keeper on its control socket, and what it answers.
 * A connection carries one request, and ends with DONE or FAILED. Only the
 * keeper's own user may connect. Records are those of wire/resident.h, and a
 * session is named by a str8.
 *
 * A keeper outlives upgrades, so a request starts with a be32: the version that
 * introduced its form. Answers may grow: what follows their last known field is
 * ignored. A keeper that is not resident serves only SET_POLICY and ALLOW.
 */
#pragma once

#include "wire/resident.h"

#define CONTROL_VERSION 1
#define CONTROL_REQUEST_MAX (RESIDENT_COMMAND_MAX + KIB)
#define CONTROL_ANSWER_MAX (RESIDENT_COMMAND_MAX + KIB)

/* What a resident keeper inherits. */
enum control_fd {
	CONTROL_FD_SPEC = 3,
	CONTROL_FD_FOLDER,   /* locked */
	CONTROL_FD_LISTENER, /* its control socket */
	CONTROL_FD_FIRST,    /* a connection that watches without asking */
	CONTROL_FD_COUNT,
};

enum control_request {
	/* A policy. Answered once no flow has the older one. */
	CONTROL_SET_POLICY = 1,
	/*
	 * Answered by KEEPER, then STATUS at each change until the keeper
	 * exits. Its form is fixed, so it is served whatever its version.
	 */
	CONTROL_WATCH,
	/* session, command */
	CONTROL_RESERVE,
	/* session */
	CONTROL_DROP,
	/* session, u8 signal */
	CONTROL_KILL,
	/*
	 * session or an empty one, the session to go on after, u8 only running,
	 * u8 brief. Answered by PROCESS for each.
	 */
	CONTROL_LIST,
	/* Answered by STATS. */
	CONTROL_GET_STATS,
	/*
	 * A stream: session, be64 last seq, u8 read only, u8 never start, u8
	 * displace
	 */
	CONTROL_ATTACH,
	/* A stream: command */
	CONTROL_PIPE,
	/* u8 frozen */
	CONTROL_FREEZE,
	/*
	 * str8 snapshot, str8 parent or empty, u8 with memory, u8 then end.
	 * Answered by SAVED.
	 */
	CONTROL_SAVE,
	/* As spec_encode_binding() writes it. Answered once the sandbox runs.
	 */
	CONTROL_BIND,
	/* Hosts to add to the policy, each a str16. Answered as SET_POLICY. */
	CONTROL_ALLOW,

	/* These have no version. The first follows WATCH. */
	CONTROL_STOP = 64,
	/* The rest are for streams. Data, within the CREDIT given. */
	CONTROL_INPUT,
	/* Not for a terminal, which has a key for that. */
	CONTROL_INPUT_END,
	/* be16 columns, be16 rows */
	CONTROL_RESIZE,
	/* u8 signal */
	CONTROL_SIGNAL,
	/* The reader is going by choice, so the command need not await it. */
	CONTROL_LEAVE,
};

enum control_answer {
	CONTROL_DONE = 1,
	/* error */
	CONTROL_FAILED,
	/* Carries the keeper's pidfd. */
	CONTROL_KEEPER,
	/* status */
	CONTROL_STATUS,
	/* process */
	CONTROL_PROCESS,
	/* stats */
	CONTROL_STATS,

	/* A stream's, which begins with this: u8 terminal, u8 takes input */
	CONTROL_ATTACHED,
	/* be32 pid */
	CONTROL_STARTED,
	/* u8 enum resident_resync, be64 the seq before the next */
	CONTROL_RESYNC,
	/* u8 stream, be64 seq, data */
	CONTROL_OUTPUT,
	/* exit */
	CONTROL_EXITED,
	/* be32 more bytes of input that may be sent */
	CONTROL_CREDIT,
	/* be64 bytes and ends of input that have come on this connection */
	CONTROL_KEPT,

	/* saved */
	CONTROL_SAVED,
};
