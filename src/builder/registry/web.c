#include "builder/registry/web.h"

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/mem.h"
#include "crypto/secret.h"
#include "net/dial.h"

#define REDIRECTS_MAX 10
#define ROOTS_MAX (8 * MIB)
#define UNWANTED_BODY_MAX MIB
#define STALL_BYTES_PER_S 256L

#define SET(w, option, value)                                                  \
	REQUIRE(curl_easy_setopt((w)->curl, option, value) == CURLE_OK)

struct origin {
	struct endpoint at;
	bool tls;
};

struct web {
	const struct web_options *options;
	struct origin home;
	struct loop *loop;
	/* The operator's settings, with the guardrails lifted for home. */
	struct net_config lifted;
	struct net_pattern everything;
	struct dialler *guarded, *trusting;
	struct buf roots;
	CURL *curl;
};

/* One request, with no redirect followed. */
struct transfer {
	struct web *web;
	const struct web_request *request;
	struct web_answer *answer;
	struct origin origin;
	int socket;
	size_t unwanted;
	bool failed; /* in a callback, which has filled *e */
	struct err *e;
};

static void curl_freep(char **text)
{
	curl_free(*text);
}

static void urlp(CURLU **url)
{
	curl_url_cleanup(*url);
}

static void fieldsp(struct curl_slist **fields)
{
	for (struct curl_slist *f = *fields; f != NULL; f = f->next)
		explicit_bzero(f->data, strlen(f->data));
	curl_slist_free_all(*fields);
}

/* Unlike a guest, an operator may name a host of one label. */
static int read_host(const char *text, struct host *out, struct err *e)
{
	struct slice name = slice_str(text);

	if (slice_eq_nocase(name, S("localhost")))
		name = S("127.0.0.1");
	if (slice_has(name, '.') || slice_has(name, ':'))
		return host_parse(name, out, e);
	*out = (struct host){0};
	if (!slice_to_str(name, out->text, sizeof(out->text)))
		return err_set(e, ERR_INVALID, "the host's name is too long");
	return 0;
}

static int read_origin(const struct web *w, const char *text,
		       struct origin *out, struct err *e)
{
	AUTO(urlp) CURLU *url = curl_url();
	AUTO(curl_freep) char *scheme = NULL, *host = NULL, *port = NULL;
	uint64_t number;

	if (strlen(text) > WEB_URL_MAX ||
	    curl_url_set(url, CURLUPART_URL, text, CURLU_DISALLOW_USER) ||
	    curl_url_get(url, CURLUPART_SCHEME, &scheme, 0) ||
	    curl_url_get(url, CURLUPART_HOST, &host, 0) ||
	    curl_url_get(url, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) ||
	    !slice_to_u64(slice_str(port), UINT16_MAX, &number))
		return err_set(e, ERR_INVALID, "the URL is not valid");
	out->at.port = (uint16_t)number;
	out->tls = strcmp(scheme, "https") == 0;
	if (!out->tls && strcmp(scheme, "http") != 0)
		return err_set(e, ERR_DENIED, "%s URLs are not followed",
			       scheme);
	if (!out->tls && !w->options->plain_http)
		return err_set(
			e, ERR_DENIED,
			"sent on to %s without TLS, which takes --plain-http",
			host);
	return read_host(host, &out->at.host, e);
}

static bool origin_eq(const struct origin *a, const struct origin *b)
{
	return a->tls == b->tls && endpoint_eq(&a->at, &b->at);
}

static int check_policy(const struct transfer *t, const char *text,
			struct err *e)
{
	const struct policy *policy = t->web->options->policy;
	AUTO(urlp) CURLU *url = curl_url();
	AUTO(curl_freep) char *path = NULL;
	struct decision d;

	if (policy == NULL)
		return 0;
	if (curl_url_set(url, CURLUPART_URL, text, 0) ||
	    curl_url_get(url, CURLUPART_PATH, &path, 0))
		return err_set(e, ERR_INVALID, "the URL is not valid");
	policy_decide(policy,
		      &(struct policy_request){{&t->origin.at},
					       t->origin.tls,
					       S("GET"),
					       slice_str(path)},
		      &d);
	if (!d.verdict.allow)
		return err_set(e, ERR_DENIED,
			       "the build's policy refuses it: %s",
			       d.verdict.reason);
	return 0;
}

static const char *denies(void *owner, const struct addr *a, uint16_t port)
{
	const struct transfer *t = owner;
	const struct policy *policy = t->web->options->policy;

	return policy != NULL ? policy_denies_addr(policy, a, port) : NULL;
}

static void on_dialled(void *owner, struct dial_result *r)
{
	struct transfer *t = owner;

	t->socket = TAKE_FD(r->fd);
	t->failed = t->socket < 0;
	if (t->failed && r->remedy[0] != '\0')
		err_fill(t->e, r->error.code, "%s; the remedy: %s",
			 r->error.text, r->remedy);
	else if (t->failed)
		*t->e = r->error;
	loop_stop(t->web->loop);
}

static curl_socket_t on_socket_wanted(void *owner, UNUSED curlsocktype purpose,
				      UNUSED struct curl_sockaddr *address)
{
	static const struct dial_ops ops = {denies, on_dialled};
	struct transfer *t = owner;
	struct web *w = t->web;
	bool trusted = w->options->trust_home &&
		       endpoint_eq(&t->origin.at, &w->home.at);

	loop_poll(w->loop); /* its clock has stood still */
	struct dial *dial = dial_start(trusted ? w->trusting : w->guarded,
				       &t->origin.at, &ops, t);
	loop_run(w->loop);
	dial_free(dial);
	return t->failed ? CURL_SOCKET_BAD : TAKE_FD(t->socket);
}

static int on_socket_made(UNUSED void *owner, UNUSED curl_socket_t fd,
			  UNUSED curlsocktype purpose)
{
	return CURL_SOCKOPT_ALREADY_CONNECTED;
}

static int take_unwanted(struct transfer *t, struct slice data)
{
	t->unwanted += data.len;
	if (t->unwanted > UNWANTED_BODY_MAX)
		return err_set(t->e, ERR_LIMIT,
			       "status %ld, with a body that does not end",
			       t->answer->status);
	return 0;
}

static size_t on_body(char *bytes, UNUSED size_t one, size_t len, void *owner)
{
	struct transfer *t = owner;
	const struct web_request *r = t->request;
	struct slice data = slice_of(bytes, len);

	curl_easy_getinfo(t->web->curl, CURLINFO_RESPONSE_CODE,
			  &t->answer->status);
	t->failed = (t->answer->status == 200 ? r->on_data(r->owner, data, t->e)
					      : take_unwanted(t, data)) < 0;
	return t->failed ? 0 : len;
}

static void read_challenges(CURL *curl, struct challenge *out)
{
	struct curl_header *field;

	for (size_t i = 0; curl_easy_header(curl, "WWW-Authenticate", i,
					    CURLH_HEADER, -1, &field) == 0;
	     i++)
		challenge_read(slice_str(field->value), out);
}

static struct curl_slist *add_field(struct curl_slist *fields, const char *name,
				    struct slice value)
{
	AUTO(buf_fini) struct buf line = buf_new_wiped(2 * SECRET_LEN_MAX);

	if (value.len == 0)
		return fields;
	buf_printf(&line, "%s: ", name);
	buf_put(&line, value);
	buf_u8(&line, '\0');
	REQUIRE(!line.bad);
	fields = curl_slist_append(fields, (const char *)buf_slice(&line).ptr);
	REQUIRE(fields != NULL);
	return fields;
}

static int explain(CURLcode code, const char *detail, struct err *e)
{
	const char *hint = "";

	if (code == CURLE_OPERATION_TIMEDOUT)
		return err_set(e, ERR_TIMEOUT, "the server stopped answering");
	if (code == CURLE_PEER_FAILED_VERIFICATION)
		hint = "; further roots are given with --upstream-ca";
	if (code == CURLE_SSL_CONNECT_ERROR)
		hint = "; a registry without TLS takes --plain-http";
	return err_set(e, ERR_UNAVAILABLE, "%s%s",
		       detail[0] != '\0' ? detail : curl_easy_strerror(code),
		       hint);
}

static int perform(struct transfer *t, const char *url, bool authorized)
{
	AUTO(fieldsp) struct curl_slist *fields = NULL;
	char detail[CURL_ERROR_SIZE] = "";
	struct web *w = t->web;

	/*
	 * libcurl looks up nothing, and never dials this address. It reuses a
	 * connection only for the same host and port in the URL.
	 */
	struct curl_slist nowhere = {(char[]){"::127.0.0.1:"}};

	fields = add_field(fields, "Accept", slice_str(t->request->accept));
	if (authorized)
		fields = add_field(fields, "Authorization",
				   t->request->authorization);
	SET(w, CURLOPT_URL, url);
	SET(w, CURLOPT_HTTPHEADER, fields);
	SET(w, CURLOPT_CONNECT_TO, &nowhere);
	SET(w, CURLOPT_ERRORBUFFER, detail);
	SET(w, CURLOPT_OPENSOCKETDATA, t);
	SET(w, CURLOPT_WRITEDATA, t);
	CURLcode code = curl_easy_perform(w->curl);
	SET(w, CURLOPT_ERRORBUFFER, NULL);
	if (t->failed)
		return -1;
	if (code != CURLE_OK)
		return explain(code, detail, t->e);
	curl_easy_getinfo(w->curl, CURLINFO_RESPONSE_CODE, &t->answer->status);
	if (authorized)
		read_challenges(w->curl, &t->answer->challenge);
	return 0;
}

int web_get(struct web *w, const struct web_request *r, struct web_answer *out,
	    struct err *e)
{
	AUTO(freep) char *url = xstrdup(r->url);
	char where[ENDPOINT_TEXT_SIZE];
	struct origin first;
	bool at_first = true;

	for (int hop = 0; hop <= REDIRECTS_MAX; hop++) {
		struct transfer t = {w, r, out, .socket = -1, .e = e};
		char *next = NULL;

		*out = (struct web_answer){0};
		if (read_origin(w, url, &t.origin, e) < 0)
			return -1;
		if (hop == 0)
			first = t.origin;
		/*
		 * Nor may another host steer the credential by sending us back.
		 */
		at_first = at_first && origin_eq(&t.origin, &first);
		if (check_policy(&t, url, e) < 0 ||
		    perform(&t, url, at_first) < 0)
			return err_wrap(e, "%s",
					endpoint_format(&t.origin.at, where));
		curl_easy_getinfo(w->curl, CURLINFO_REDIRECT_URL, &next);
		if (next == NULL)
			return 0;
		free(url);
		url = xstrdup(next);
	}
	return err_set(e, ERR_LIMIT, "more than %d redirects", REDIRECTS_MAX);
}

/* Roots given as a blob replace libcurl's own, so these are copied in. */
static int set_roots(struct web *w, struct err *e)
{
	char *usual = NULL;

	if (w->options->roots.len == 0)
		return 0;
	curl_easy_getinfo(w->curl, CURLINFO_CAINFO, &usual);
	if (usual != NULL && file_read(AT_FDCWD, usual, &w->roots, e) < 0 &&
	    e->sys != ENOENT)
		return -1;
	buf_u8(&w->roots, '\n');
	buf_put(&w->roots, w->options->roots);
	if (w->roots.bad)
		return err_set(e, ERR_LIMIT, "there are too many roots");
	SET(w, CURLOPT_CAINFO_BLOB,
	    (&(struct curl_blob){w->roots.mem, buf_len(&w->roots)}));
	return 0;
}

static void set_options(struct web *w)
{
	long stall_ms = (long)w->options->stall_ms;

	SET(w, CURLOPT_PROTOCOLS_STR, "http,https");
	SET(w, CURLOPT_PROXY, ""); /* the dialler's business */
	SET(w, CURLOPT_USERAGENT, "airlock/" AIRLOCK_VERSION);
	SET(w, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	SET(w, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	SET(w, CURLOPT_BUFFERSIZE, (long)(256 * KIB));
	SET(w, CURLOPT_CONNECTTIMEOUT_MS, DIAL_MS + stall_ms);
	SET(w, CURLOPT_LOW_SPEED_LIMIT, STALL_BYTES_PER_S);
	SET(w, CURLOPT_LOW_SPEED_TIME, MAX(stall_ms / 1000, 1));
	SET(w, CURLOPT_OPENSOCKETFUNCTION, on_socket_wanted);
	SET(w, CURLOPT_SOCKOPTFUNCTION, on_socket_made);
	SET(w, CURLOPT_WRITEFUNCTION, on_body);
}

int web_new(const struct web_options *options, const char *home,
	    struct web **out, struct err *e)
{
	struct web *w = NEW(struct web);

	w->options = options;
	w->roots = buf_new(ROOTS_MAX);
	w->everything.kind = PATTERN_ANY;
	w->lifted = *options->net;
	w->lifted.grants = (struct net_patterns){&w->everything, 1};
	w->loop = loop_new();
	w->guarded = dialler_new(w->loop, options->net);
	w->trusting = dialler_new(w->loop, &w->lifted);
	w->curl = curl_easy_init();
	REQUIRE(w->curl != NULL);
	set_options(w);
	if (read_origin(w, home, &w->home, e) < 0 || set_roots(w, e) < 0) {
		web_free(w);
		return -1;
	}
	*out = w;
	return 0;
}

void web_free(struct web *w)
{
	if (w == NULL)
		return;
	curl_easy_cleanup(w->curl);
	dialler_free(w->guarded);
	dialler_free(w->trusting);
	loop_free(w->loop);
	buf_fini(&w->roots);
	free(w);
}
