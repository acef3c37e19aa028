/*
 * Host actions: what a keeper asks the server on behalf of its sandbox, and the
 * bounds that every hop keeps. A request is the guest's, and so is hostile.
 *
 * Each action has a connection of its own, with one frame each way. Whoever
 * closes it gives the action up, and nobody ever asks again. Fields are those
 * of base/reader.h.
 */
#pragma once

#include "base/err.h"
#include "base/slice.h"

/* A keeper can outlive an upgrade of the server. */
#define ACTION_PROTOCOL 1

#define ACTION_SOCKET "server.sock" /* in the state folder */

#define ACTIONS_MAX 256 /* listed for one sandbox */
#define ACTION_NAME_LEN 128
#define ACTION_REQUEST_MAX (256 * KIB)
#define ACTION_RESULT_MAX MIB
#define ACTION_REASON_LEN 500
#define ACTION_FIELDS_MAX KIB /* what a frame holds besides its JSON */

/* For each sandbox. */
#define ACTIONS_AT_ONCE 16
#define ACTIONS_PER_SECOND 50
#define ACTIONS_BURST 100
#define ACTION_MS 30000

enum action_frame {
	/* be32 protocol, str8 tenant, str8 sbx_ID, str8 name, the request */
	ACTION_ASK = 1,
	/* The result, as JSON. */
	ACTION_RESULT,
	/* be16 HTTP status, str16 reason, str16 what the application said */
	ACTION_FAILED,
};

/* Letters, digits and _ . : / -, up to ACTION_NAME_LEN of them. */
MUST_CHECK int action_name_check(struct slice name, struct err *e);
