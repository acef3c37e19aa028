#include "server/replay.h"

#include "base/mem.h"

#define KEY_MAX 1024
/* How long a repeat waits for a first that never ends. */
#define CLAIM_MS 60000

void replay_prepare(struct call *c, struct replay *r)
{
	struct slice profiles =
		http_value(&c->head, S("x-space-egress-profiles"));

	if (c->route->keyed_s <= 0)
		return;
	AUTO(freep)
	char *both =
		xasprintf("%s %.*s", hash_text(&c->arena, buf_slice(&c->body)),
			  SLICE_FMT(profiles));
	r->row.request = hash_text(&c->arena, slice_str(both));
}

static int check_key(struct call *c, struct slice key)
{
	bool printable = key.len > 0 && key.len <= KEY_MAX;

	for (size_t i = 0; printable && i < key.len; i++)
		printable = key.ptr[i] >= ' ' && key.ptr[i] <= '~';
	if (!printable)
		return call_fail_field(
			c, API_INVALID, "Idempotency-Key",
			"this route needs an Idempotency-Key header: 1 to %d printable characters, such as a new UUID",
			KEY_MAX);
	return 0;
}

static const char *scope_of(struct call *c, struct slice key)
{
	AUTO(buf_fini) struct buf parts = buf_new(2 * HTTP_HEAD_MAX);

	buf_str32(&parts, slice_str(c->principal.tenant));
	/* E2B's answers hold tokens, which may be beyond another key's ceiling.
	 */
	if (route_is_e2b(c->route))
		buf_str32(&parts, slice_str(c->principal.key_id));
	buf_str32(&parts, c->head.method);
	buf_str32(&parts, slice_str(c->route->path));
	for (size_t i = 0; i < c->match.count; i++)
		buf_str32(&parts, c->match.values[i]);
	buf_str32(&parts, key);
	REQUIRE(!parts.bad);
	return hash_text(&c->arena, buf_slice(&parts));
}

/* For how long after that the key stays used. */
static int64_t doubt_ms(const struct call *c)
{
	return c->route->at_most_once ? KEYED_DAY * INT64_C(1000) : 0;
}

static int refuse_unanswered(struct call *c, const struct replay_row *first)
{
	if (now_ms() <= first->expires_at - doubt_ms(c))
		return call_fail(
			c, API_BUSY,
			"the first request with this Idempotency-Key has had no answer yet");
	call_refuse(
		c, API_CONFLICT,
		"the first request with this Idempotency-Key may or may not have been carried out; look, and use a new key if it was not");
	call_detail(c, "reason", "outcome_unknown");
	return -1;
}

int replay_find(struct call *c, struct replay *r)
{
	struct slice key = http_value(&c->head, S("idempotency-key"));

	if (c->route->key_is_optional && key.len == 0)
		return 0;
	if (c->route->keyed_s != 0 && check_key(c, key) < 0)
		return -1;
	if (c->route->keyed_s <= 0)
		return 0;

	struct replay_row first = {.scope = r->row.scope = scope_of(c, key)};
	if (replay_row_get(c->db, now_ms(), &c->arena, &first, &c->error) < 0)
		return -1;
	if (first.request == NULL)
		return 0;
	if (strcmp(first.request, r->row.request) != 0)
		return call_fail(
			c, API_IDEMPOTENCY_CONFLICT,
			"this Idempotency-Key was used with another body");
	if (first.status == 0)
		return refuse_unanswered(c, &first);
	r->found = true;
	c->replay = json_stored(first.answer);
	if (!c->route->replays_itself)
		call_answer(c, (uint16_t)first.status, json_incref(c->replay));
	return 0;
}

int replay_record(struct call *c, struct replay *r)
{
	const json_t *kept = c->remembered != NULL ? c->remembered : c->answer;

	if (r->row.scope == NULL || r->found)
		return 0;
	r->unsettled = kept == NULL;
	r->row.answer = json_keep(&c->arena, kept);
	r->row.status = r->unsettled ? 0 : MAX(c->reply.status, 200);
	r->row.expires_at =
		now_ms() + (r->unsettled ? CLAIM_MS + doubt_ms(c)
					 : c->route->keyed_s * INT64_C(1000));
	return replay_row_put(c->db, &r->row, &c->error);
}

int replay_settle(struct call *c, struct replay *r)
{
	r->unsettled = false;
	if (c->reply.status < 300 && c->answer != NULL)
		return replay_record(c, r);
	r->row.expires_at = 0;
	return replay_row_put(c->db, &r->row, &c->error);
}
