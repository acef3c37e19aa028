#include "server/steps.h"

#include "base/json_weight.h"
#include "base/mem.h"
#include "sandbox/vault.h"
#include "server/e2b/access.h"
#include "server/fleet/fleet.h"
#include "server/log.h"
#include "server/sandboxes.h"
#include "server/share.h"

#define BODY_WEIGHT_MAX (48 * MIB)

struct step {
	struct call *call;
	int (*work)(struct call *c);
	int (*keyed_work)(struct call *c, struct replay *r); /* or this */
	struct replay *replay;
};

static int in_transaction(struct db *db, void *arg, UNUSED struct err *e)
{
	const struct step *s = arg;

	s->call->db = db;
	int result = s->work != NULL ? s->work(s->call)
				     : s->keyed_work(s->call, s->replay);
	s->call->db = NULL;
	return result < 0 ? -1 : share_join(s->call);
}

static int transact(struct step step, bool writes)
{
	return server_transact(step.call->server, writes, in_transaction, &step,
			       &step.call->error);
}

static int answer_failure(struct call *c, int result)
{
	if (c->elsewhere != NULL && share_join(c) < 0)
		c->elsewhere = NULL;
	if (result < 0 && c->elsewhere == NULL && c->reply.status < 400)
		call_break(c);
	return result;
}

static int identify(struct call *c)
{
	if (route_enters_sandbox(c->route))
		return e2b_identify(c);
	if (!route_needs_key(c->route))
		return 0;
	if (!c->server->open_to_all)
		return principal_authenticate(c);
	c->principal.tenant = VAULT_TENANT_DEFAULT;
	return 0;
}

int steps_identify(struct call *c)
{
	return answer_failure(c, transact((struct step){c, identify}, false));
}

static int parse_body(struct call *c)
{
	struct slice text = buf_slice(&c->body);
	size_t weight = json_weight(text);
	json_error_t error = {0};

	if (weight > BODY_WEIGHT_MAX)
		return call_fail(c, API_TOO_LARGE,
				 "the body has too many values");
	if (share_hold(c, weight) < 0)
		return -1;

	if (slice_starts(text, S("\xef\xbb\xbf")))
		text = slice_skip(text, 3);
	c->json = text.len == 0
			  ? json_object()
			  : json_loadb((const char *)text.ptr, text.len,
				       JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL |
					       JSON_DECODE_ANY,
				       &error);
	if (c->json == NULL)
		return call_fail(c, API_INVALID,
				 "the body is not JSON: line %d, column %d: %s",
				 error.line, error.column, error.text);
	if (!json_is_object(c->json))
		return call_fail(c, API_SHAPE,
				 "the body must be a JSON object");
	return 0;
}

static bool is_replayed(const struct call *c, const struct replay *r)
{
	return r->found && !c->route->replays_itself;
}

static int read_id(struct call *c, const char **out)
{
	if (!route_is_e2b(c->route))
		return call_id(c, "id", "sbx_", out);
	*out = call_parameter(c, "id");
	return 0;
}

static int work(struct call *c, struct replay *replay)
{
	const struct route *r = c->route;
	const char *id = NULL;

	if (identify(c) < 0 || (r->of_sandbox && read_id(c, &id) < 0) ||
	    replay_find(c, replay) < 0)
		return -1;
	if (is_replayed(c, replay))
		return 0;
	if ((id != NULL &&
	     (route_is_e2b(r) ? e2b_find : sandboxes_find)(c, id) < 0) ||
	    fleet_locate(c) < 0 || (r->work != NULL && r->work(c) < 0))
		return -1;
	return replay_record(c, replay);
}

static int glance(struct call *c)
{
	return identify(c) < 0 ? -1 : fleet_glance(c);
}

static int begin(struct call *c, struct replay *replay)
{
	const struct route *r = c->route;
	bool writes = r->writes || !slice_eq(c->head.method, S("GET"));

	if (fleet_glances(c) && transact((struct step){c, glance}, false) < 0)
		return -1;
	/* Nothing of a stranger's is parsed, or takes a turn at writing. */
	if ((r->body == BODY_JSON || (writes && route_needs_key(r))) &&
	    c->principal.tenant == NULL && steps_identify(c) < 0)
		return -1;
	if (r->body == BODY_JSON && parse_body(c) < 0)
		return -1;
	replay_prepare(c, replay);
	/* In a fleet it may have yet to be relayed. */
	if (r->body == BODY_JSON && c->server->fleet == NULL)
		buf_fini(&c->body);
	if ((route_needs_key(r) || route_enters_sandbox(r) || r->work != NULL ||
	     fleet_locates(c)) &&
	    transact((struct step){c, NULL, work, replay}, writes) < 0) {
		replay->unsettled = false;
		return -1;
	}
	if (r->body == BODY_JSON)
		buf_fini(&c->body);
	return r->slow != NULL && !is_replayed(c, replay) ? r->slow(c) : 0;
}

/* Parsers and formatters leave pieces of what they read on the stack. */
static __attribute__((noinline)) void wipe_stack(void)
{
	uint8_t below[64 * KIB];

	explicit_bzero(below, sizeof(below));
}

/* Not inlined, so that its frame lies in what is wiped. */
static __attribute__((noinline)) int begin_apart(struct call *c,
						 struct replay *replay)
{
	return answer_failure(c, begin(c, replay));
}

int steps_begin(struct call *c, struct replay *replay)
{
	int result = begin_apart(c, replay);

	if (c->body.wipe)
		wipe_stack();
	return result;
}

int steps_continue(struct call *c, int (*more)(struct call *c))
{
	return answer_failure(c, transact((struct step){c, more}, true));
}

void steps_settle(struct call *c, struct replay *replay)
{
	if (transact((struct step){c, NULL, replay_settle, replay}, true) < 0)
		server_log_error("idempotency_record_failed", &c->error);
	replay->unsettled = false;
}
