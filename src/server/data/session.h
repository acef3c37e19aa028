/*
 * Sessions and their attach tokens, for every API. A token is shown once, and
 * stored as a hash. What takes a call runs in its work(), and a failure is the
 * call's answer.
 *
 * To run a command: session_open(), then on the loop resident_reserve() and
 * resident_attach() under session_process_id(), with sandboxes_keeper() the
 * sandbox.
 */
#pragma once

#include "server/call.h"
#include "store/sessions.h"

#define TOKEN_PREFIX "dpt_"
#define TOKEN_LEN (sizeof(TOKEN_PREFIX) - 1 + 64)
#define TOKEN_LIFE_MS INT64_C(300000)
/* After its last token has expired. Its streams end with it. */
#define SESSION_KEPT_MS (INT64_C(7) * 86400000)

/* Ends with NULL, and is in the order of enum session_kind. */
extern const char *const session_kind_names[];

static inline bool session_is_command(const struct session_row *row)
{
	return row->kind == SESSION_PROCESS || row->kind == SESSION_TERMINAL;
}

static inline bool session_is_port(const struct session_row *row)
{
	return row->kind == SESSION_PORT || row->kind == SESSION_PROTOCOL;
}

/* What the API and the keeper call a command. Returns out. */
const char *session_process_id(const struct session_row *row,
			       char out[static ID_SIZE]);

/* Whether two ids, of sessions or processes, are of one session. */
bool session_ids_match(const char *a, const char *b);

struct session_grant {
	struct session_row row;
	const char *token;
	bool crowded; /* see server/data/retention.h */
};

/*
 * Adds a session of c->sandbox, with the kind and target that g->row has; then
 * retention_apply() is due. For a replay, the row becomes the first request's,
 * its older token is void, and the sandbox need not run.
 */
MUST_CHECK int session_open(struct call *c, struct session_grant *g);

/* Gives a session a new token, which voids the older one. */
MUST_CHECK int session_renew(struct call *c, struct session_row *row,
			     const char **token);

/* The path's session_id, if it has the form of one. */
MUST_CHECK int session_id_parameter(struct call *c, const char **out);

/* The token in Authorization or Sec-WebSocket-Protocol; perhaps empty. */
struct slice session_find_token(const struct call *c);
/* The subprotocol that carries a token, or else the first that does not. */
struct slice session_protocol(const struct call *c, bool with_token);
/* What can be refused on the data plane before there is a token. */
MUST_CHECK int session_check_target(struct call *c);
/*
 * Finds the path's session, if the token is good for it, and sets c->sandbox.
 */
MUST_CHECK int session_authorize(struct call *c, struct slice token,
				 struct session_row **out);

/* New values. Without a token, `attach` is null. states_show() fills in the
 * state. */
json_t *session_attach_json(const struct session_row *row, const char *token);
json_t *session_json(const struct session_row *row, const char *token);
