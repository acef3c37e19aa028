#include "gateway/aws/call.h"

#include <stdio.h>

#include "base/mem.h"
#include "base/text.h"
#include "gateway/aws/chunks.h"
#include "gateway/aws/claim.h"
#include "gateway/aws/error.h"
#include "gateway/aws/minting.h"
#include "policy/aws_host.h"
#include "policy/kind_aws.h"

#define HASH_FIELD "x-amz-content-sha256"
#define SIGNED_CHUNKS "STREAMING-" SIGV4_ALGORITHM "-PAYLOAD"

struct aws_call {
	const struct host *name;
	struct http_msg *head;
	struct upload *upload;
	struct aws_claim claim;
	struct aws_host host;

	bool signs;
	struct aws_key key;
	uint8_t hash[SIGV4_HEX_LEN];
	struct slice payload; /* the hash of a body that is held, once known */
	struct sigv4 *signer;
	uint8_t seed[SIGV4_HEX_LEN]; /* the head's signature */
	struct scrubber *scrubber;
	char note[sizeof("mints credentials: ") + AWS_CALL_LEN];
};

/* The next aws_sigv4 binding for the host, from *index on; or NULL. */
static const struct binding *next_rule(const struct policy *p,
				       const struct host *name, size_t *index)
{
	const struct binding *b;

	while ((b = policy_binding(p, (*index)++)) != NULL)
		if (aws_rule_covers(b, name))
			break;
	return b;
}

struct aws_call *aws_call_new(const struct policy *p, const struct host *name,
			      struct http_msg *head, struct upload *upload)
{
	struct aws_claim claim = aws_claim_read(head);

	if (claim.signer == AWS_UNSIGNED &&
	    next_rule(p, name, &(size_t){0}) == NULL)
		return NULL;

	struct aws_call *c = NEW(struct aws_call);

	*c = (struct aws_call){name, head, upload, claim,
			       aws_host_read(slice_str(name->text))};
	return c;
}

void aws_call_free(struct aws_call *c)
{
	if (c == NULL)
		return;
	aws_key_fini(&c->key);
	sigv4_free(c->signer);
	scrubber_free(c->scrubber);
	free(c);
}

struct aws_scope aws_call_scope(const struct aws_call *c)
{
	return c != NULL && c->claim.signer == AWS_STAND_IN
		       ? c->claim.scope
		       : (struct aws_scope){0};
}

/* The guest is believed only where the host's name does not tell. */
static struct slice service_of(const struct aws_call *c)
{
	return c->host.service.len > 0 ? c->host.service
				       : c->claim.scope.service;
}

/* Whether it may go. */

/* Why no rule signs what the stand-in has signed. */
static int explain_miss(const struct aws_call *c, const struct policy *p,
			const struct decision *d, struct refusal *why)
{
	const char *miss = NULL, *rule = NULL;
	const struct binding *b;

	for (size_t i = 0; (b = next_rule(p, c->name, &i)) != NULL;) {
		rule = b->rule_id;
		if ((miss = aws_rule_miss(b, c->name, c->claim.scope)) == NULL)
			break;
	}
	if (miss == NULL)
		miss = d->near_reason != NULL
			       ? d->near_reason
			       : "the port, method or path is not the rule's";
	return refusal_set(
		why, 403,
		"the rule %s does not sign for %.*s in %.*s at %s: %s", rule,
		SLICE_FMT(c->claim.scope.service),
		SLICE_FMT(c->claim.scope.region), c->name->text, miss);
}

/* A browser's upload has its key in the body. */
static bool is_form_upload(const struct aws_call *c)
{
	return slice_starts_nocase(http_value(c->head, S("content-type")),
				   S("multipart/form-data")) &&
	       sigv4_is_s3(c->host.service);
}

static int check_signer(const struct aws_call *c, const struct policy *p,
			const struct decision *d, struct refusal *why)
{
	if (c->claim.signer == AWS_STAND_IN)
		return c->signs ? 0 : explain_miss(c, p, d, why);
	if (c->claim.signer == AWS_UNREADABLE) {
		refusal_fill(
			why, 403,
			"only Signature Version 4 is signed again, not 2 or 4a");
		refusal_advise(why, "set signature_version to s3v4");
		return -1;
	}
	if (d->guarded &&
	    (c->claim.signer == AWS_FOREIGN || is_form_upload(c))) {
		refusal_fill(
			why, 403,
			"the request has a key other than the stand-in in AWS_ACCESS_KEY_ID");
		refusal_advise(
			why,
			"use that, or give the rule foreign_credentials: allow");
		return -1;
	}
	return 0;
}

static bool is_hash(struct slice s)
{
	for (size_t i = 0; i < s.len; i++)
		if (text_hex_digit(s.ptr[i]) < 0)
			return false;
	return s.len == SIGV4_HEX_LEN;
}

/* What the guest says of its body; empty if it says nothing. */
static struct slice stated_payload(const struct aws_call *c)
{
	struct slice stated = http_value(c->head, S(HASH_FIELD));

	if (stated.len == 0 && c->claim.presigned && sigv4_is_s3(service_of(c)))
		return S("UNSIGNED-PAYLOAD");
	return stated;
}

static int check_payload(struct slice stated, struct refusal *why)
{
	if (stated.len == 0 || is_hash(stated) ||
	    slice_eq(stated, S("UNSIGNED-PAYLOAD")) ||
	    slice_eq(stated, S("STREAMING-UNSIGNED-PAYLOAD-TRAILER")) ||
	    slice_eq(stated, S(SIGNED_CHUNKS)) ||
	    slice_eq(stated, S(SIGNED_CHUNKS "-TRAILER")))
		return 0;
	return refusal_set(
		why, 400,
		"a payload of the kind \"%.*s\" cannot be signed again",
		SLICE_FMT(slice_head(stated, SIGV4_HEX_LEN)));
}

static enum loan hold_body(struct aws_call *c, struct refusal *why)
{
	struct upload *u = c->upload;

	if (c->head->has_length && c->head->length > AWS_HELD_MAX) {
		refusal_fill(
			why, 413,
			"a body that comes without its hash is at most %zu MiB",
			AWS_HELD_MAX / MIB);
		return LOAN_REFUSED;
	}
	upload_hold(u, AWS_HELD_MAX);
	if (!u->ended && http_lists(c->head, S("expect"), S("100-continue")))
		u->from->ops->send_head(u->from,
					&(struct http_msg){.status = 100});
	http_remove(c->head, S("expect"));
	if (!u->ended)
		return LOAN_WAIT;
	if (c->payload.len == 0)
		c->payload = sigv4_hash(buf_slice(&u->kept), c->hash);
	return LOAN_READY;
}

static int check_minting(struct aws_call *c, const struct binding *rule,
			 struct refusal *why)
{
	struct aws_minting m = {rule, service_of(c), c->head};

	if (c->payload.len > 0)
		m.body = buf_slice(&c->upload->kept);
	if (aws_minting_check(&m, why) < 0)
		return -1;
	if (m.allowed[0] != '\0')
		snprintf(c->note, sizeof(c->note), "mints credentials: %s",
			 m.allowed);
	return 0;
}

static enum loan borrow_key(struct aws_call *c, struct gateway *g,
			    const struct binding *rule, struct refusal *why)
{
	struct slice value;
	struct err e;
	enum loan loan = lease_borrow(g->lease, rule, &value, why);

	if (loan != LOAN_READY)
		return loan;
	aws_key_fini(&c->key);
	if (aws_key_parse(value, &c->key, &e) < 0) {
		refusal_fill(why, 403, "the secret %s is no AWS key: %s",
			     rule->reference, e.text);
		refusal_advise(why, "run `airlock secret set %s`",
			       rule->reference);
		return LOAN_REFUSED;
	}
	credentials_scrub(g->credentials, c->key.secret);
	if (c->key.token.len > 0)
		credentials_scrub(g->credentials, c->key.token);
	return LOAN_READY;
}

enum loan aws_call_prepare(struct aws_call *c, struct gateway *g,
			   const struct decision *d, struct refusal *why)
{
	if (c == NULL)
		return LOAN_READY;

	const struct binding *rule = decision_binding(d, BINDING_AWS);
	enum loan loan = LOAN_READY;

	c->signs = rule != NULL;
	if (rule == NULL &&
	    (rule = next_rule(g->policy, c->name, &(size_t){0})) == NULL)
		return LOAN_READY;
	if (check_signer(c, g->policy, d, why) < 0 ||
	    (c->signs && check_payload(stated_payload(c), why) < 0))
		return LOAN_REFUSED;
	if (c->signs)
		aws_claim_remove(c->head);
	/* Some calls mint with no signature, so those are looked at too. */
	if (aws_minting_needs_body(service_of(c)) ||
	    (c->signs && stated_payload(c).len == 0))
		loan = hold_body(c, why);
	if (loan != LOAN_READY)
		return loan;
	if (check_minting(c, rule, why) < 0)
		return LOAN_REFUSED;
	/* Unsigned, it needs the key only for the scrubber, if there is one. */
	loan = borrow_key(c, g, rule, why);
	return c->signs || loan == LOAN_WAIT ? loan : LOAN_READY;
}

bool aws_call_holds(const struct aws_call *c)
{
	return c != NULL && c->upload->holds && c->payload.len == 0;
}

/* The signature. */

/* Proxies change these, and errors would repeat another binding's secret. */
static bool is_left_unsigned(const struct http_field *f)
{
	static const struct slice names[] = {
		S_INIT("accept-encoding"),
		S_INIT("expect"),
		S_INIT("trailer"),
		S_INIT("user-agent"),
		S_INIT("via"),
		S_INIT("x-amzn-trace-id"),
		S_INIT("x-forwarded-for"),
	};

	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		if (slice_eq_nocase(f->name, names[i]))
			return true;
	return f->secret;
}

static void add_authorization(struct aws_call *c, struct http_msg *sent,
			      struct slice payload)
{
	struct sigv4_field *fields =
		arena_alloc(&sent->arena, sent->nfields + 2, sizeof(*fields));
	struct sigv4_request req = {sent->method, sent->target, fields, 0,
				    payload};
	AUTO(buf_fini) struct buf value = buf_new_wiped(2 * HTTP_HEAD_MAX);

	fields[req.nfields++] =
		(struct sigv4_field){S("host"), sent->authority};
	for (size_t i = 0; i < sent->nfields; i++)
		if (!is_left_unsigned(&sent->fields[i]))
			fields[req.nfields++] = (struct sigv4_field){
				sent->fields[i].name, sent->fields[i].value};
	if (c->key.token.len > 0) {
		fields[req.nfields++] = (struct sigv4_field){
			S("x-amz-security-token"), c->key.token};
		http_add(sent, S("X-Amz-Security-Token"), c->key.token)
			->secret = true;
	}
	sigv4_sign(c->signer, &req, &value);
	REQUIRE(!value.bad);
	http_add(sent, S("Authorization"),
		 arena_copy(&sent->arena, buf_slice(&value)))
		->secret = true;
}

void aws_call_sign(struct aws_call *c, struct http_msg *sent)
{
	if (c == NULL || !c->signs)
		return;

	struct slice payload =
		c->payload.len > 0 ? c->payload : stated_payload(c);
	bool states = stated_payload(c).len > 0 || sigv4_is_s3(service_of(c));

	sigv4_free(c->signer);
	c->signer = sigv4_new(&c->key, c->claim.scope.region,
			      c->claim.scope.service, time(NULL));
	/* Adding comes first: it gives the copy a list of its own. */
	http_add(sent, S("X-Amz-Date"), sigv4_time(c->signer));
	http_remove(sent, S("authorization"));
	http_remove(sent, S(HASH_FIELD));
	if (states)
		http_add(sent, S(HASH_FIELD), payload);
	add_authorization(c, sent, payload);
	memcpy(c->seed, sigv4_signature(c->signer).ptr, sizeof(c->seed));
	if (slice_starts(payload, S(SIGNED_CHUNKS)))
		upload_recode(
			c->upload,
			aws_chunks_new(c->signer,
				       slice_ends(payload, S("-TRAILER"))));
}

/* The response. */

/* S3 repeats what it signed a second time, as in "41 57 53". */
static void scrub_with_bytes(struct scrubber *s, struct slice secret)
{
	AUTO(buf_fini) struct buf bytes = buf_new_wiped(3 * secret.len);

	for (size_t i = 0; i < secret.len; i++) {
		buf_str(&bytes, i > 0 ? " " : "");
		text_hex(&bytes, slice_of(&secret.ptr[i], 1));
	}
	scrubber_add(s, secret);
	scrubber_add(s, buf_slice(&bytes));
}

/*
 * With the signature, the request could be made again from anywhere. It is not
 * for the usual scrubber, where so many would push out the secrets.
 */
void aws_call_answered(struct aws_call *c, uint16_t status,
		       const struct scrubber *usual)
{
	if (c == NULL || c->signer == NULL ||
	    (status < 300 && c->host.is_endpoint))
		return;
	c->scrubber = scrubber_copy(usual);
	scrub_with_bytes(c->scrubber, slice_of(c->seed, sizeof(c->seed)));
	if (c->key.token.len > 0)
		scrub_with_bytes(c->scrubber, c->key.token);
}

const struct scrubber *aws_call_scrubber(const struct aws_call *c,
					 const struct scrubber *usual)
{
	return c != NULL && c->scrubber != NULL ? c->scrubber : usual;
}

bool aws_call_refuse(const struct aws_call *c, struct http_stream *guest,
		     const struct refusal *why)
{
	if (c == NULL ||
	    (c->claim.signer == AWS_UNSIGNED && !c->host.is_endpoint))
		return false;
	aws_error_send(guest, c->head, service_of(c), why);
	return true;
}

void aws_call_record(const struct aws_call *c, struct audit_record *r)
{
	if (c != NULL && c->note[0] != '\0' && r->verdict == AUDIT_ALLOW)
		r->reason = slice_str(c->note);
}
