/* A service's one request: from the guarded dialler, by way of the jail. */
#include <openssl/ssl.h>

#include "base/fd.h"
#include "base/pem.h"
#include "http/single.h"
#include "http/verify.h"
#include "net/dial.h"
#include "provider/service.h"
#include "sandbox/spec.h"

struct call {
	struct job *job;
	struct endpoint to;
	SSL_CTX *tls;
	int socket;
	struct service_request request;
};

static void call_fini(struct call *c)
{
	SSL_CTX_free(c->tls);
	closep(&c->socket);
	http_msg_fini(&c->request.head);
	buf_fini(&c->request.body);
}

static void on_dialled(void *owner, struct dial_result *r)
{
	struct call *c = owner;
	struct err e = r->error;

	c->socket = TAKE_FD(r->fd);
	loop_stop(c->job->loop);
	if (c->socket >= 0)
		return;
	if (r->remedy[0] != '\0')
		err_fill(&e, r->error.code, "%s; the remedy: %s", r->error.text,
			 r->remedy);
	if (e.code != ERR_DENIED && e.code != ERR_TIMEOUT)
		e.code = ERR_UNAVAILABLE;
	err_prefix(&e, "connect");
	job_fail(c->job, &e);
}

static int dial(struct call *c, const struct net_config *net, struct err *e)
{
	static const struct dial_ops ops = {.on_done = on_dialled};
	struct dialler *dialler = dialler_new(c->job->loop, net);
	struct dial *d = dial_start(dialler, &c->to, &ops, c);
	int result = job_wait(c->job, e);

	dial_free(d);
	dialler_free(dialler);
	return result;
}

/* All that needs files or the network. */
static int prepare(struct call *c, struct err *e)
{
	AUTO(spec_fini) struct spec usual = {0};
	struct reader given = rd_new(c->job->request.settings);
	const char *system_roots = pem_system_roots();

	spec_init(&usual);
	if ((rd_more(&given) &&
	     settings_decode(&usual.settings, &given, e) < 0) ||
	    spec_load_roots(&usual, e) < 0)
		return -1;
	c->tls = single_tls_new(usual.upstream_roots);
	if (system_roots != NULL &&
	    !SSL_CTX_load_verify_file(c->tls, system_roots))
		return err_set(e, ERR_FAILED, "cannot read the roots in %s",
			       system_roots);
	return dial(c, &usual.settings.net, e);
}

static void on_answer(void *owner, const struct single_answer *a)
{
	struct call *c = owner;
	struct err e;

	loop_stop(c->job->loop);
	if (a->error == NULL) {
		if (service_read(c->job, a->status, a->body, &e) < 0)
			job_fail(c->job, &e);
		return;
	}
	e = *a->error;
	if (a->sent && e.code != ERR_LIMIT)
		e.code = ERR_UNAVAILABLE;
	err_prefix(&e, a->sent ? "no whole answer" : "TLS");
	job_fail(c->job, &e);
}

static int exchange(struct call *c, struct err *e)
{
	struct http_msg *head = &c->request.head;
	struct single_request r = {head, buf_slice(&c->request.body),
				   verify_connection(c->tls, &c->to.host),
				   SERVICE_ANSWER_MAX};

	head->has_body = head->has_length = r.body.len > 0;
	head->length = r.body.len;
	http_add(head, S("User-Agent"), S("airlock/" AIRLOCK_VERSION));

	struct single *s = single_start(c->job->loop, TAKE_FD(c->socket), &r,
					on_answer, c);
	int result = job_wait(c->job, e);
	single_free(s);
	return result;
}

int service_fetch(struct job *j, struct err *e)
{
	AUTO(call_fini)
	struct call c = {j, source_server(&j->source), .socket = -1,
			 .request.body = buf_new_wiped(SERVICE_REQUEST_MAX)};

	/* Written in the jail, since that may parse a tenant's private key. */
	if (prepare(&c, e) < 0 || job_confine(e) < 0 ||
	    service_of(j->source.kind)->write(j, &c.request, e) < 0)
		return -1;
	REQUIRE(!c.request.body.bad);
	return exchange(&c, e);
}
