#include "gateway/exchange.h"

#include "base/mem.h"
#include "gateway/answer.h"
#include "gateway/aws/call.h"
#include "gateway/credentials.h"
#include "gateway/download.h"
#include "gateway/journal.h"
#include "gateway/lease.h"
#include "gateway/pool.h"
#include "gateway/push.h"
#include "gateway/push_reader.h"
#include "gateway/query.h"
#include "gateway/response.h"
#include "gateway/stand_ins.h"
#include "gateway/upload.h"

#define TRIES_MAX 4
#define INTERIM_MAX 16 /* more are dropped: nothing slows their sender */
#define HEADS_COST (4 * HTTP_HEAD_MAX)

struct exchange {
	struct activity activity;
	const struct route *route;
	struct http_stream *guest, *upstream; /* NULL once gone */
	struct http_msg head;		      /* never holds a secret */
	struct treatment treatment;
	struct upload upload;
	struct download download;
	struct push *push;	    /* if a rule on git pushes applies */
	struct aws_call *aws;	    /* or NULL */
	struct audit_record record; /* its texts live in the head's arena */

	const struct refusal *flaw; /* that it came with; in that arena too */
	struct timer patience;	    /* with the vault */
	struct pool_wait wait;
	unsigned tries, ninterim;
	bool answered; /* a final head has come */
	struct host name;
};

static struct gateway *gateway_of(const struct exchange *x)
{
	return x->activity.gateway;
}

static const struct scrubber *scrubber_of(const struct exchange *x)
{
	return aws_call_scrubber(
		x->aws, credentials_scrubber(gateway_of(x)->credentials));
}

/* Whatever is unfinished becomes an error at that end. */
static void finish(struct exchange *x)
{
	x->record.bytes_sent = x->upload.bytes;
	x->record.bytes_received = x->download.bytes;
	if (x->download.filter != NULL)
		x->record.scrubbed += filter_hits(x->download.filter);
	push_record(x->push, &x->record);
	aws_call_record(x->aws, &x->record);
	journal_add(gateway_of(x)->journal, &x->record);
	push_free(x->push);
	activity_end(&x->activity);
	timer_stop(&x->patience);
	pool_cancel(&x->wait);
	if (x->upstream != NULL)
		x->upstream->ops->close(x->upstream);
	if (x->guest != NULL)
		x->guest->ops->close(x->guest);
	upload_fini(&x->upload);
	download_fini(&x->download);
	aws_call_free(x->aws);
	http_msg_fini(&x->head);
	free(x);
}

static void refuse(struct exchange *x, const struct refusal *why)
{
	if (!x->answered || x->download.head.status != 0) {
		x->record.status = why->status;
		if (!aws_call_refuse(x->aws, x->guest, why))
			answer_refusal(x->guest, why, &x->route->to);
	}
	refusal_record(why, &x->record);
	finish(x);
}

static void fail(struct exchange *x, const struct err *e)
{
	struct refusal why;

	refusal_of_error(&why, e);
	refuse(x, &why);
}

/* Refuses, and returns true, if the gateway cannot keep so many more bytes. */
static bool is_shed(struct exchange *x, size_t bytes)
{
	struct refusal why;

	if (budget_charge(&gateway_of(x)->budget, bytes, &why) == 0)
		return false;
	refuse(x, &why);
	return true;
}

/* The same, if the body could not be signed again. */
static bool is_flawed(struct exchange *x)
{
	struct refusal why;

	if (x->upload.flaw == NULL)
		return false;
	refusal_fill(&why, 400, "%s", x->upload.flaw->text);
	refuse(x, &why);
	return true;
}

/*
 * An upload goes on after a success, which some servers send first; after any
 * other answer it is of no use.
 */
static void finish_if_done(struct exchange *x)
{
	if (x->download.sent &&
	    (x->upload.ended || x->upstream == NULL || x->record.status >= 300))
		finish(x);
}

/* The response. */

static void on_response_head(void *owner, struct http_msg *head)
{
	struct exchange *x = owner;
	bool is_final = !http_is_interim(head);
	struct err e;

	upload_commit(&x->upload);
	if ((!is_final && ++x->ninterim > INTERIM_MAX) ||
	    is_shed(x, HEADS_COST))
		return;
	if (is_final)
		aws_call_answered(x->aws, head->status, scrubber_of(x));
	if (is_final && x->treatment.scrubbed &&
	    response_filter(head, scrubber_of(x), &x->download.filter, &e) <
		    0) {
		fail(x, &e);
		return;
	}
	x->record.scrubbed +=
		response_clean(head, &x->treatment, scrubber_of(x));
	if (!is_final) {
		x->guest->ops->send_head(x->guest, head);
		return;
	}
	x->answered = true;
	x->record.status = head->status;
	x->download.from = x->upstream;
	x->download.to = x->guest;
	x->download.received = x->download.sent = !head->has_body;
	if (head->websocket)
		upload_reopen(&x->upload);
	/*
	 * On an early error, curl ends an HTTP/2 upload short of its length,
	 * which resets the stream. The explanation has to be there by then.
	 */
	if (head->status >= 300 && head->has_body && !x->upload.ended)
		download_hold_head(&x->download, head);
	else
		x->guest->ops->send_head(x->guest, head);
	finish_if_done(x);
}

static void on_response_body(void *owner, struct slice data)
{
	struct exchange *x = owner;
	struct err e;

	if (download_write(&x->download, data, &e) < 0)
		fail(x, &e);
	else if (x->download.blocked)
		is_shed(x, 2 * data.len);
}

static void on_response_end(void *owner, struct http_msg *trailers)
{
	struct exchange *x = owner;
	struct err e;

	x->record.scrubbed +=
		response_clean(trailers, &x->treatment, scrubber_of(x));
	if (download_end(&x->download, trailers, &e) < 0)
		fail(x, &e);
	else
		finish_if_done(x);
}

static void on_upstream_drain(void *owner)
{
	upload_resume(&((struct exchange *)owner)->upload);
}

/* RFC 9110, 9.2.2. */
static bool is_idempotent(struct slice method)
{
	return slice_eq(method, S("GET")) || slice_eq(method, S("HEAD")) ||
	       slice_eq(method, S("OPTIONS")) || slice_eq(method, S("PUT")) ||
	       slice_eq(method, S("DELETE"));
}

static bool may_retry(const struct exchange *x, enum http_fate fate)
{
	return x->upload.is_whole && x->tries < TRIES_MAX &&
	       (fate == HTTP_REFUSED ||
		(fate == HTTP_UNANSWERED && is_idempotent(x->head.method)));
}

static void proceed(struct exchange *x);

static void on_upstream_error(void *owner, const struct err *e,
			      enum http_fate fate)
{
	struct exchange *x = owner;

	x->upstream = x->download.from = NULL;
	upload_detach(&x->upload);
	if (x->download.received)
		finish_if_done(x);
	else if (may_retry(x, fate))
		proceed(x);
	else
		fail(x, e);
}

/* The verdict. */

static struct policy_request request_of(const struct exchange *x)
{
	return (struct policy_request){
		.dest = route_destination(x->route, &x->name),
		.tls = route_is_tls(x->route),
		.method = x->head.method,
		.target = x->head.target,
		.aws = aws_call_scope(x->aws),
	};
}

static int judge(const struct exchange *x, struct decision *d,
		 struct treatment *t, struct refusal *why)
{
	const struct gateway *g = gateway_of(x);
	const struct policy_request request = request_of(x);

	policy_decide(g->policy, &request, d);
	*t = (struct treatment){
		.narrowed = d->narrowed,
		.guarded = d->guarded,
		.scrubbed = g->scrubs &&
			    (d->credentialed ||
			     credentials_may_be_at(g->credentials, &x->name)),
		.carries_secret = d->nbindings > 0,
	};
	if (!d->verdict.allow) {
		refusal_of_verdict(why, &d->verdict, &x->route->to);
		return -1;
	}
	if (d->push && x->tries > 0 &&
	    push_review(x->push, g->policy, &request, why) < 0)
		return -1;
	return lease_is_ready(g->lease)
		       ? credentials_check(g->credentials, d, why)
		       : 0;
}

/* "a,b": the bindings' rules, or their secrets' names, without repeats. */
static struct slice list_bindings(const struct decision *d, bool rules,
				  struct buf out)
{
	const char *last = "";

	for (size_t i = 0; i < d->nbindings; i++) {
		const struct binding *b = d->bindings[i];
		const char *text = rules ? b->rule_id : b->reference;

		if (strcmp(text, last) == 0)
			continue;
		buf_str(&out, i > 0 ? "," : "");
		buf_str(&out, text);
		last = text;
	}
	return buf_slice(&out);
}

static void note_decision(struct exchange *x, const struct decision *d)
{
	char room[AUDIT_TEXT_MAX];
	struct buf text = buf_over(room, sizeof(room));
	struct audit_record *r = &x->record;
	struct arena *arena = &x->head.arena;

	r->rule = arena_copy(arena, slice_str(d->verdict.rule));
	r->credential_rule = arena_copy(arena, list_bindings(d, true, text));
	r->secret = arena_copy(arena, list_bindings(d, false, text));
	if (d->near_rule != NULL && d->nbindings == 0)
		buf_printf(&text, "%s: %s", d->near_rule, d->near_reason);
	r->near_miss = arena_copy(arena, buf_slice(&text));
}

/* Whether a request that has gone would now be handled with more care. */
static bool is_outdated(const struct exchange *x, const struct decision *d,
			const struct treatment *now)
{
	char room[AUDIT_TEXT_MAX];
	const struct treatment *then = &x->treatment;

	return (now->guarded && !then->guarded) ||
	       (now->scrubbed && !then->scrubbed) ||
	       (then->carries_secret &&
		!slice_eq(
			x->record.secret,
			list_bindings(d, false, buf_over(room, sizeof(room)))));
}

/* The request. */

/* The log names what is taken out, since the server may answer as if all were
 * well. */
static void clean_request(struct exchange *x, const struct decision *d)
{
	const struct policy *p = gateway_of(x)->policy;
	char names[AUDIT_TEXT_MAX / 4], sentence[AUDIT_TEXT_MAX];
	struct buf removed = buf_over(names, sizeof(names));
	struct buf note = buf_over(sentence, sizeof(sentence));

	for (size_t i = 0; i < d->nbindings; i++)
		if (d->bindings[i]->kind == BINDING_HEADER)
			request_remove(&x->head, d->bindings[i]->header);
	request_clean(&x->head, &x->treatment, p, &x->name, &removed);
	request_clean(&x->upload.trailers, &x->treatment, p, &x->name, NULL);
	if (buf_len(&removed) == 0)
		return;
	buf_str(&note, "removed from the request: ");
	buf_put(&note, buf_slice(&removed));
	x->record.reason = arena_copy(&x->head.arena, buf_slice(&note));
}

static void send_request(struct exchange *x, const struct decision *d)
{
	static const struct http_stream_events events = {
		on_response_head,  on_response_body,  on_response_end,
		on_upstream_drain, on_upstream_error,
	};
	const struct gateway *g = gateway_of(x);

	note_decision(x, d);
	clean_request(x, d);

	AUTO(http_msg_fini) struct http_msg sent = http_msg_borrow(&x->head);

	credentials_inject(g->credentials, d, &sent);
	query_inject(g, d, &sent);
	aws_call_sign(x->aws, &sent);
	x->tries++;
	x->upstream->events = &events;
	x->upstream->owner = x;
	x->upstream->ops->send_head(x->upstream, &sent);
	upload_attach(&x->upload, x->upstream);
}

static enum carrier carrier_of(const struct exchange *x)
{
	if (route_is_tls(x->route))
		return x->head.websocket ? CARRIER_TLS_HTTP1 : CARRIER_TLS;
	return x->route->greeting.protocol == PROTOCOL_HTTP2 ? CARRIER_HTTP2
							     : CARRIER_HTTP1;
}

/* False if the push has to wait, or the exchange is over. */
static bool push_may_go(struct exchange *x)
{
	const struct policy_request request = request_of(x);
	struct refusal why;

	if (x->push == NULL)
		x->push = push_new(&x->head, &x->upload);

	enum push_step step =
		push_advance(x->push, gateway_of(x)->policy, &request, &why);

	if (step == PUSH_UNFIT)
		refuse(x, &why);
	else if (step == PUSH_ANSWERED)
		finish(x);
	return step == PUSH_GO;
}

/* Judges, and then sends or waits. Each wait ends by coming back here. */
static void proceed(struct exchange *x)
{
	struct gateway *g = gateway_of(x);
	struct origin_key key = {&x->route->to, &x->name, carrier_of(x)};
	struct decision d;
	struct refusal why;

	pool_cancel(&x->wait);
	if (journal_is_behind(g->journal))
		return;
	if (x->flaw != NULL || judge(x, &d, &x->treatment, &why) < 0) {
		refuse(x, x->flaw != NULL ? x->flaw : &why);
		return;
	}
	if ((d.push || x->push != NULL) && !push_may_go(x))
		return;
	/* Even with nothing to inject, the scrubber has to know the secrets. */
	if ((d.credentialed || x->treatment.scrubbed) &&
	    !lease_is_ready(g->lease) && policy_binding(g->policy, 0) != NULL) {
		if (!timer_running(&x->patience))
			timer_start(&x->patience, LEASE_WAIT_MS);
		return;
	}
	timer_stop(&x->patience);

	enum loan loan = lease_borrow_headers(g->lease, &d, &why);

	key.certificate = decision_binding(&d, BINDING_CERTIFICATE);
	if (loan == LOAN_READY && key.certificate != NULL)
		loan = lease_borrow(g->lease, key.certificate, &key.bundle,
				    &why);
	if (loan == LOAN_READY)
		loan = query_borrow(g, &d, &why);
	if (loan == LOAN_READY)
		loan = aws_call_prepare(x->aws, g, &d, &why);
	if (loan == LOAN_REFUSED)
		refuse(x, &why);
	if (loan != LOAN_READY)
		return;
	x->upstream = pool_open(g->pool, key, &x->wait);
	if (x->upstream == NULL)
		return;
	send_request(x, &d);
	is_flawed(x);
}

static void on_turn(struct pool_wait *w, const struct refusal *why)
{
	struct exchange *x = CONTAINER_OF(w, struct exchange, wait);

	if (why != NULL)
		refuse(x, why);
	else
		proceed(x);
}

static void on_patience_over(struct timer *t)
{
	struct refusal why;

	lease_explain(&why);
	refuse(CONTAINER_OF(t, struct exchange, patience), &why);
}

/* Refuses, and returns true, if there is no room for what stays of a piece. */
static bool is_body_shed(struct exchange *x, size_t len)
{
	const struct upload *u = &x->upload;

	/* A few bytes can inflate to all of a push's commands. */
	if (push_is_waiting(x->push) && u->is_whole)
		return is_shed(x, 2 * len + PUSH_COMMANDS_MAX);
	return (u->blocked || u->holds || u->chunks != NULL) &&
	       is_shed(x, 2 * len);
}

static void on_request_body(void *owner, struct slice data)
{
	struct exchange *x = owner;
	struct refusal why;

	if (!upload_write(&x->upload, data)) {
		refusal_fill(&why, 413,
			     "too much came before the upstream was ready");
		refuse(x, &why);
	} else if (!is_flawed(x) && !is_body_shed(x, data.len) &&
		   push_is_waiting(x->push)) {
		proceed(x);
	}
}

static void on_request_end(void *owner, struct http_msg *trailers)
{
	struct exchange *x = owner;

	request_clean(trailers, &x->treatment, gateway_of(x)->policy, &x->name,
		      NULL);
	upload_end(&x->upload, trailers);
	if (push_is_waiting(x->push) || aws_call_holds(x->aws))
		proceed(x);
	else if (!is_flawed(x))
		finish_if_done(x);
}

static void on_guest_drain(void *owner)
{
	struct exchange *x = owner;
	struct err e;

	if (download_resume(&x->download, &e) < 0)
		fail(x, &e);
	else
		finish_if_done(x);
}

/* A request that never went out is logged as what it would have been. */
static void abandon(struct exchange *x, const char *reason)
{
	struct decision d;
	struct treatment t;
	struct refusal why;

	if (!x->download.sent)
		x->record.reason = slice_str(reason);
	if (x->tries == 0) {
		x->record.verdict = AUDIT_ERROR;
		if (x->flaw != NULL || judge(x, &d, &t, &why) < 0)
			refusal_record(x->flaw != NULL ? x->flaw : &why,
				       &x->record);
	}
	finish(x);
}

/* Leaving early is the client's right; a malformed body is not. */
static void on_guest_error(void *owner, const struct err *e,
			   UNUSED enum http_fate fate)
{
	struct exchange *x = owner;

	x->guest = NULL;
	if (e->code == ERR_INVALID || e->code == ERR_LIMIT)
		x->record.verdict = AUDIT_ERROR;
	abandon(x, e->text);
}

static void review(struct activity *a)
{
	struct exchange *x = CONTAINER_OF(a, struct exchange, activity);
	struct decision d;
	struct treatment now;
	struct refusal why;

	if (x->upstream == NULL && !x->answered) {
		proceed(x);
	} else if (judge(x, &d, &now, &why) < 0) {
		refuse(x, &why);
	} else if (is_outdated(x, &d, &now)) {
		refusal_fill(&why, 403,
			     "this host's credential rules have changed");
		refuse(x, &why);
	}
}

static void stop(struct activity *a)
{
	abandon(CONTAINER_OF(a, struct exchange, activity),
		"the sandbox has ended");
}

void exchange_start(struct gateway *g, const struct route *route,
		    struct http_stream *guest, struct http_msg *head,
		    const struct err *fault)
{
	static const struct activity_ops ops = {.review = review, .stop = stop};
	static const struct http_stream_events events = {
		NULL, on_request_body, on_request_end, on_guest_drain,
		on_guest_error};
	struct exchange *x = NEW(struct exchange);
	struct slice target = head->target;
	struct refusal why;

	activity_begin(&x->activity, g, &ops);
	x->route = route;
	x->guest = guest;
	guest->events = &events;
	guest->owner = x;
	x->head = *head;
	*head = (struct http_msg){0};
	x->wait.on_turn = on_turn;
	timer_init(&x->patience, g->loop, on_patience_over);
	upload_init(&x->upload, guest, x->head.has_body);

	route_record(route, &x->record);
	x->record.kind = AUDIT_HTTP;
	x->record.verdict = AUDIT_ALLOW;
	x->record.time_ms = loop_now_ms(g->loop);
	x->record.method = x->head.method;
	x->record.path = slice_cut(&target, '?');
	x->record.stand_ins = stand_ins_find(&x->head, route_is_tls(route));

	if (fault != NULL)
		refusal_fill(&why, fault->code == ERR_LIMIT ? 431 : 400, "%s",
			     fault->text);
	if (fault != NULL || budget_charge(&g->budget, HEADS_COST, &why) < 0 ||
	    route_check_request(route, &x->head, &x->name, &why) < 0)
		x->flaw = memcpy(arena_alloc(&x->head.arena, 1, sizeof(why)),
				 &why, sizeof(why));
	x->aws = aws_call_new(g->policy, &x->name, &x->head, &x->upload);
	proceed(x);
}
