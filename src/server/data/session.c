#include "server/data/session.h"

#include <stdio.h>

#include "base/text.h"
#include "crypto/crypto.h"
#include "server/data/retention.h"
#include "server/sandboxes.h"

#define RANDOM_LEN 32

const char *const session_kind_names[] = {"process", "terminal", "file_watch",
					  "port",    "protocol", NULL};
static const char *const prefixes[SESSION_KINDS] = {"proc_", "term_", "watch_",
						    "port_", "proto_"};

const char *session_process_id(const struct session_row *row,
			       char out[static ID_SIZE])
{
	snprintf(out, ID_SIZE, "%s%s", prefixes[SESSION_PROCESS],
		 row->id + strlen(prefixes[row->kind]));
	return out;
}

bool session_ids_match(const char *a, const char *b)
{
	return strcmp(strchrnul(a, '_'), strchrnul(b, '_')) == 0;
}

static const char *issue_token(struct call *c, struct session_row *row)
{
	char *token = arena_alloc(&c->arena, TOKEN_LEN + 1, 1);
	struct buf text = buf_over(token, TOKEN_LEN);
	uint8_t bytes[RANDOM_LEN];

	crypto_random(bytes, sizeof(bytes));
	buf_str(&text, TOKEN_PREFIX);
	text_hex(&text, slice_of(bytes, sizeof(bytes)));
	row->token_hash = hash_text(&c->arena, slice_str(token));
	row->updated_at = now_ms();
	row->token_expires_at = row->updated_at + TOKEN_LIFE_MS;
	return token;
}

static int refuse_ended(struct call *c, enum api_error kind)
{
	call_refuse(c, kind, "the session has been revoked");
	call_detail(c, "reason", "session_ended");
	return -1;
}

int session_renew(struct call *c, struct session_row *row, const char **token)
{
	if (row->revoked)
		return refuse_ended(c, API_CONFLICT);
	*token = issue_token(c, row);
	return session_row_update(c->db, row, &c->error);
}

static int use_for(struct call *c, const struct session_row *row)
{
	return session_is_command(row) ? sandboxes_use_for_command(c)
				       : sandboxes_use(c);
}

static int reopen(struct call *c, struct session_row *row, const char **token)
{
	const char *id =
		json_string_value(json_object_get(c->replay, "session_id"));
	struct session_row *first;

	if (session_row_get(c->db, id, &c->arena, &first, &c->error) < 0)
		return -1;
	if (first == NULL)
		return refuse_ended(c, API_CONFLICT);
	if (c->sandbox->aim == SANDBOX_RUNNING && sandboxes_use(c) < 0)
		return -1;
	*row = *first;
	return session_renew(c, row, token);
}

int session_open(struct call *c, struct session_grant *g)
{
	struct session_row *row = &g->row;

	if (c->replay != NULL)
		return reopen(c, row, &g->token);
	if (use_for(c, row) < 0 || retention_admit(c, g) < 0)
		return -1;

	char *id = arena_alloc(&c->arena, ID_SIZE, 1);
	id_new(prefixes[row->kind], id);
	row->id = id;
	row->sandbox_id = c->sandbox->id;
	g->token = issue_token(c, row);
	row->created_at = row->updated_at;
	/* In place of the answer, which holds the token. */
	c->remembered = json_pack("{ss}", "session_id", id);
	return session_row_insert(c->db, row, &c->error);
}

int session_id_parameter(struct call *c, const char **out)
{
	*out = call_parameter(c, "session_id");
	for (size_t i = 0; i < SESSION_KINDS; i++)
		if (id_is(prefixes[i], slice_str(*out)))
			return 0;
	return call_fail_field(
		c, API_INVALID, "session_id",
		"session_id must be proc_, term_, watch_, port_ or proto_, and a UUID");
}

struct slice session_protocol(const struct call *c, bool with_token)
{
	const struct http_field *f = NULL;

	while ((f = http_next(&c->head, S("sec-websocket-protocol"), f)) !=
	       NULL) {
		for (struct slice rest = f->value; rest.len > 0;) {
			struct slice item = slice_trim(slice_cut(&rest, ','));

			if (item.len > 0 &&
			    slice_holds(item, S(TOKEN_PREFIX)) == with_token)
				return item;
		}
	}
	return S("");
}

struct slice session_find_token(const struct call *c)
{
	struct slice token = session_protocol(c, true);

	if (c->bearer.len > 0)
		return c->bearer;
	/* It may follow a label, as in "bearer.dpt_...". */
	while (token.len > 0 && !slice_starts(token, S(TOKEN_PREFIX)))
		token = slice_skip(token, 1);
	return token;
}

int session_check_target(struct call *c)
{
	static const char *const names[] = {"token", "access_token",
					    "data_plane_token"};
	const char *id;

	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		if (call_query(c, names[i]) != NULL)
			return call_fail_field(
				c, API_INVALID, names[i],
				"a token must not be in a URL, where logs keep it; send it as Authorization: Bearer");
	return session_id_parameter(c, &id);
}

static bool is_token(struct slice token)
{
	struct slice digits = slice_skip(token, strlen(TOKEN_PREFIX));

	for (size_t i = 0; i < digits.len; i++)
		if (text_hex_digit(digits.ptr[i]) < 0)
			return false;
	return token.len == TOKEN_LEN && slice_starts(token, S(TOKEN_PREFIX));
}

static int find_by_token(struct call *c, struct slice token,
			 struct session_row **out)
{
	if (token.len == 0)
		return call_fail(
			c, API_UNAUTHORIZED,
			"send the session's attach.token as Authorization: Bearer");
	if (!is_token(token))
		return call_fail_field(
			c, API_INVALID, "token",
			"this route takes the session's attach.token (" TOKEN_PREFIX
			"...), not an API key");
	if (session_row_of_token(c->db, hash_text(&c->arena, token), &c->arena,
				 out, &c->error) < 0)
		return -1;
	if (*out == NULL || (*out)->token_expires_at <= now_ms())
		return call_fail(
			c, API_UNAUTHORIZED,
			"the attach token has expired or is void; POST /v1/sandboxes/{id}/sessions/{session_id}:token gives a new one");
	return (*out)->revoked ? refuse_ended(c, API_UNAUTHORIZED) : 0;
}

static int check_port(struct call *c, const struct session_row *row)
{
	struct exposure_row *exposure;

	if (exposure_row_list(c->db, row->sandbox_id, row->port, &c->arena,
			      &exposure, &c->error) < 0)
		return -1;
	if (exposure != NULL && !exposure->open)
		return call_fail(
			c, API_PRECONDITION,
			"the port has been closed; POST /v1/sandboxes/%s/ports/%d/open",
			row->sandbox_id, (int)row->port);
	return 0;
}

int session_authorize(struct call *c, struct slice token,
		      struct session_row **out)
{
	if (session_check_target(c) < 0 || find_by_token(c, token, out) < 0)
		return -1;

	const struct session_row *row = *out;
	if (strcmp(row->id, call_parameter(c, "session_id")) != 0)
		return call_fail(c, API_FORBIDDEN,
				 "the attach token is another session's");
	if (session_is_port(row) && check_port(c, row) < 0)
		return -1;
	if (sandbox_row_get(c->db, row->sandbox_id, &c->arena, &c->sandbox,
			    &c->error) < 0)
		return -1;
	if (c->sandbox == NULL)
		return refuse_ended(c, API_UNAUTHORIZED);
	return use_for(c, row);
}

static json_t *url_of(const struct session_row *row, const char *leaf)
{
	return json_sprintf("/v1/sessions/%s/%s", row->id, leaf);
}

json_t *session_attach_json(const struct session_row *row, const char *token)
{
	if (token == NULL)
		return json_null();
	return json_pack(
		"{so so ss so s[sss]}", "url", url_of(row, "attach"),
		"events_url",
		session_is_port(row) ? json_null() : url_of(row, "events"),
		"token", token, "expires_at", json_time(row->token_expires_at),
		"token_transport", "authorization_header",
		"sec_websocket_protocol", "first_frame");
}

json_t *session_json(const struct session_row *row, const char *token)
{
	const char *kind = session_kind_names[row->kind];

	return json_pack("{ss ss ss sn sn sn s[o] so so so so so so so}", "id",
			 row->id, "sandbox_id", row->sandbox_id, "kind", kind,
			 "state", "reconnect_count", "last_reconnect_reason",
			 "scopes", json_sprintf("%s:connect", kind),
			 "target_port", json_count(row->port),
			 "target_protocol", json_text(row->protocol),
			 "target_path", json_text(row->path), "attach",
			 session_attach_json(row, token), "created_at",
			 json_time(row->created_at), "updated_at",
			 json_time(row->updated_at), "expires_at",
			 json_time(row->token_expires_at));
}
