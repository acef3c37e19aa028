#include "keeper/egress.h"

#include "audit/policy_copy.h"
#include "base/mem.h"
#include "keeper/supervisor.h"
#include "keeper/trust.h"

#define CA_MAX (16 * KIB)
#define TRUST_WAIT_MS 3000 /* the guest cannot hold up a policy for longer */

/* Each goes: ask the vault, adopt the policy, wait until it has taken hold. */
enum job {
	JOB_NONE,
	JOB_START,
	JOB_WAKE, /* the first packet has come, or a client wants roots */
	JOB_REPLACE,
	JOB_FINISH,
};

struct packet_watch {
	struct watch io;
	struct egress *egress;
};

struct egress {
	struct context *ctx;
	const struct egress_ops *ops;
	void *owner;
	struct link *link;
	struct supervisor *supervisor;
	struct packet_watch packets[2];

	enum job job;
	bool adopted;
	/* and its text: what the job is to adopt, if any */
	struct policy *next;
	struct buf next_json;
	struct vault_call *call;
	struct deferred skip_vault;

	struct buf ca;
	enum {
		ROOTS_NONE,
		ROOTS_CA,
		ROOTS_ALL
	} roots;	   /* that the guest has */
	bool roots_wanted; /* a client is held up for them */
	struct timer trust_wait;
};

static void wake(struct egress *g);

static void set_job(struct egress *g, enum job job)
{
	bool asleep = job == JOB_NONE && !supervisor_is_started(g->supervisor);

	g->job = job;
	g->adopted = false;
	vault_call_free(TAKE(g->call));
	deferred_cancel(&g->skip_vault);
	policy_free(TAKE(g->next));
	buf_fini(&g->next_json);
	for (size_t i = 0; i < ARRAY_LEN(g->packets); i++)
		watch_set(&g->packets[i].io, asleep ? WATCH_READ : 0);
}

/* e is NULL on success. */
static void end_job(struct egress *g, const struct err *e)
{
	enum job job = g->job;

	/* With no CA, the gateway still has denials to give and to record. */
	if (job == JOB_WAKE) {
		supervisor_start(g->supervisor);
		if (g->roots == ROOTS_NONE)
			link_trust_failed(g->link);
		g->roots_wanted = false;
	}
	set_job(g, JOB_NONE);
	if (g->roots_wanted && g->roots == ROOTS_NONE)
		wake(g);
	if (job == JOB_REPLACE)
		g->ops->on_replaced(g->owner, e);
	else if (job == JOB_START && e != NULL)
		g->ops->on_failed(g->owner, e);
	else if (job == JOB_START)
		g->ops->on_ready(g->owner);
	else if (e != NULL)
		journal_fault(g->ctx->journal, "%s", e->text);
}

static void advance(struct egress *g)
{
	/* The guest takes frames in order, so a new command need not wait. */
	if (g->adopted &&
	    (g->job == JOB_START || (!timer_running(&g->trust_wait) &&
				     supervisor_is_settled(g->supervisor))))
		end_job(g, NULL);
}

static void on_roots_wanted(void *owner)
{
	struct egress *g = owner;

	g->roots_wanted = true;
	if (g->job == JOB_NONE && g->roots == ROOTS_NONE)
		wake(g);
}

static int update_roots(struct egress *g, const struct policy *p, struct err *e)
{
	AUTO(buf_fini) struct buf bundle = buf_new(TRUST_BUNDLE_MAX);
	struct trust_sources from = {
		.ca = buf_slice(&g->ca),
		.relays_tls = policy_relays_tls(p),
		.upstream_roots = g->ctx->spec->upstream_roots,
	};
	unsigned wanted = from.relays_tls ? ROOTS_ALL : ROOTS_CA;

	/* Starting a vault would take longer than building the sandbox. */
	if (from.ca.len == 0 && g->job == JOB_START)
		link_trust_later(g->link, on_roots_wanted, g);
	if (from.ca.len == 0 || g->roots >= wanted)
		return 0;
	if (trust_bundle(&from, &bundle, e) < 0)
		return -1;
	link_trust(g->link, buf_slice(&bundle));
	g->roots = wanted;
	timer_start(&g->trust_wait, TRUST_WAIT_MS);
	return 0;
}

/* For `airlock policy learn`, which says so if the copy is missing. */
static void copy_policy(const struct context *ctx)
{
	struct err e;

	if (policy_allows_anything(ctx->policy) &&
	    audit_policy_save(ctx->folder, buf_slice(&ctx->policy_json), &e) <
		    0)
		journal_event(ctx->journal, "no copy of the policy: %s",
			      e.text);
}

static void put_in_force(struct context *ctx, struct policy *p,
			 struct slice json)
{
	policy_free(ctx->policy);
	ctx->policy = p;
	buf_clear(&ctx->policy_json);
	buf_put(&ctx->policy_json, json);
	ctx->generation++;
	copy_policy(ctx);
}

static void adopt(struct egress *g)
{
	struct context *ctx = g->ctx;
	struct err e;

	if (update_roots(g, g->next != NULL ? g->next : ctx->policy, &e) < 0) {
		end_job(g, &e);
		return;
	}
	if (g->next != NULL) {
		put_in_force(ctx, TAKE(g->next), buf_slice(&g->next_json));
		journal_event(ctx->journal, "policy %u is in force",
			      ctx->generation);
		supervisor_policy_changed(g->supervisor);
	}
	g->adopted = true;
	advance(g);
}

static void on_vault_answer(void *owner, struct vault_answer *a)
{
	struct egress *g = owner;

	if (a->error != NULL) {
		struct err why = *a->error; /* ending the job frees the call */

		end_job(g, &why);
		return;
	}
	buf_clear(&g->ca);
	buf_put(&g->ca, a->body);
	adopt(g);
}

static void on_skip_vault(struct deferred *d)
{
	adopt(CONTAINER_OF(d, struct egress, skip_vault));
}

/*
 * Whether to have a gateway and roots before the guest asks. Many of a server's
 * sandboxes never use the network that they are allowed.
 */
static bool starts_early(const struct context *ctx, const struct policy *p)
{
	return ctx->spec->resident ? policy_binding(p, 0) != NULL
				   : policy_allows_anything(p);
}

/* Not if it can be helped: taking access away must work without the vault. */
static void consult_vault(struct egress *g, const struct policy *p,
			  struct slice json)
{
	const struct context *ctx = g->ctx;
	/* An old guest cannot be told to wait for its roots. */
	bool needs_ca = buf_len(&g->ca) == 0 &&
			(g->job == JOB_WAKE || ctx->resumed ||
			 (g->job == JOB_START ? starts_early(ctx, p)
					      : policy_allows_anything(p)));

	if (needs_ca || policy_binding(p, 0) != NULL)
		g->call =
			vault_open(ctx->loop, &ctx->vault, ctx->ca_id, json,
				   (struct vault_handler){on_vault_answer, g});
	else
		loop_defer(ctx->loop, &g->skip_vault, on_skip_vault);
}

static void wake(struct egress *g)
{
	set_job(g, JOB_WAKE);
	consult_vault(g, g->ctx->policy, buf_slice(&g->ctx->policy_json));
}

static void on_first_packet(struct watch *w, UNUSED int events)
{
	wake(CONTAINER_OF(w, struct packet_watch, io)->egress);
}

static void on_trust_wait_over(struct timer *t)
{
	advance(CONTAINER_OF(t, struct egress, trust_wait));
}

void egress_trusted(struct egress *g)
{
	timer_stop(&g->trust_wait);
	advance(g);
}

static void on_settled(void *owner)
{
	advance(owner);
}

static void on_failed(void *owner, const struct err *e)
{
	const struct egress *g = owner;

	g->ops->on_failed(g->owner, e);
}

static void on_finished(void *owner)
{
	const struct egress *g = owner;

	g->ops->on_finished(g->owner);
}

/* Others are given our own rendering of a policy, never the text as it came. */
static int read_policy(struct slice text, struct policy **out, struct buf *json,
		       struct err *e)
{
	AUTO(policy_freep) struct policy *p = NULL;

	if (policy_parse(text, &p, e) < 0)
		return -1;
	policy_write_json(p, json);
	if (json->bad)
		return err_set(e, ERR_LIMIT, "the policy is over %zu bytes",
			       json->cap);
	*out = TAKE(p);
	return 0;
}

int egress_new(struct context *ctx, const struct egress_ops *ops, void *owner,
	       struct egress **out, struct err *e)
{
	ctx->policy_json = buf_new(POLICY_TEXT_MAX);
	ctx->generation = 1;
	if (read_policy(ctx->spec->policy, &ctx->policy, &ctx->policy_json, e) <
	    0)
		return -1;

	struct egress *g = NEW(struct egress);
	g->ctx = ctx;
	g->ops = ops;
	g->owner = owner;
	g->job = JOB_START;
	g->ca = buf_new(CA_MAX);
	timer_init(&g->trust_wait, ctx->loop, on_trust_wait_over);
	consult_vault(g, ctx->policy, buf_slice(&ctx->policy_json));
	*out = g;
	return 0;
}

void egress_start(struct egress *g, const struct runtime *rt, struct link *link)
{
	static const struct supervisor_ops ops = {
		.on_settled = on_settled,
		.on_failed = on_failed,
		.on_finished = on_finished,
	};
	const int sockets[] = {rt->tcp_listener, rt->dns_socket};

	g->link = link;
	copy_policy(g->ctx);
	g->supervisor = supervisor_new(g->ctx, sockets[0], sockets[1], &ops, g);
	for (size_t i = 0; i < ARRAY_LEN(sockets); i++) {
		g->packets[i].egress = g;
		watch_init(&g->packets[i].io, g->ctx->loop, sockets[i],
			   on_first_packet);
	}
	if (starts_early(g->ctx, g->ctx->policy))
		supervisor_start(g->supervisor);
}

struct broker *egress_broker(const struct egress *g)
{
	return supervisor_broker(g->supervisor);
}

void egress_interrupt(struct egress *g)
{
	supervisor_interrupt(g->supervisor);
}

int egress_replace(struct egress *g, struct slice policy, struct err *e)
{
	AUTO(buf_fini) struct buf json = buf_new(POLICY_TEXT_MAX);
	struct policy *p = NULL;

	REQUIRE(g->job != JOB_START && g->job != JOB_FINISH);
	if (read_policy(policy, &p, &json, e) < 0)
		return -1;
	set_job(g, JOB_REPLACE);
	g->next = p;
	g->next_json = json;
	json = buf_new(0);
	consult_vault(g, p, buf_slice(&g->next_json));
	return 0;
}

bool egress_finish(struct egress *g)
{
	set_job(g, JOB_FINISH);
	timer_stop(&g->trust_wait);
	return g->supervisor != NULL && supervisor_finish(g->supervisor);
}

void egress_free(struct egress *g)
{
	if (g == NULL)
		return;
	set_job(g, JOB_FINISH);
	timer_stop(&g->trust_wait);
	supervisor_free(g->supervisor);
	buf_fini(&g->ca);
	free(g);
}
