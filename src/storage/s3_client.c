#include "storage/s3_client.h"

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "crypto/sigv4.h"
#include "storage/s3_xml.h"

#define TRIES 4
#define FIRST_PAUSE_MS 100U
#define TRYING_S 15 /* after which no further try starts */
#define CONNECT_S 5L
#define STALL_S 15L
#define REQUEST_S 900L
/* After all tries have failed, so that a thousand chunks do not each wait. */
#define REST_S 5
#define COMPLAINT_MAX (64 * KIB)
#define LINE_MAX_LEN (16 * KIB)

struct s3_client {
	struct s3_url url;
	CURL *curl;
	time_t rest_until;
	struct err last_failure;
};

/* One try. */
struct exchange {
	struct s3_client *client;
	const struct s3_request *request;
	struct slice unsent;
	struct buf body;
	bool is_cut; /* we have stopped reading */
	long status;
	struct curl_slist *headers;
};

static void exchange_fini(struct exchange *x)
{
	buf_fini(&x->body);
	curl_slist_free_all(x->headers);
}

int s3_client_new(const char *url, struct s3_client **out, struct err *e)
{
	AUTO(s3_client_freep) struct s3_client *c = NEW(struct s3_client);

	if (s3_url_parse(slice_str(url), &c->url, e) < 0)
		return -1;
	c->curl = curl_easy_init();
	REQUIRE(c->curl != NULL);
	*out = TAKE(c);
	return 0;
}

void s3_client_freep(struct s3_client **c)
{
	if (*c == NULL)
		return;
	curl_easy_cleanup((*c)->curl);
	s3_url_fini(&(*c)->url);
	free(TAKE(*c));
}

const struct s3_url *s3_client_url(const struct s3_client *c)
{
	return &c->url;
}

/* For each request, since whoever keeps the file may renew the key. */
static int read_key(struct s3_url *u, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new_wiped(LINE_MAX_LEN / 2);

	if (u->credentials == NULL)
		return 0;
	aws_key_fini(&u->key);
	if (file_read(AT_FDCWD, u->credentials, &text, e) == 0 &&
	    aws_key_parse(slice_trim(buf_slice(&text)), &u->key, e) == 0)
		return 0;
	e->code = ERR_FAILED;
	e->sys = 0;
	return err_wrap(e, "credentials");
}

static void add_header(struct exchange *x, struct slice name,
		       struct slice value)
{
	AUTO(freep)
	char *line = xasprintf("%.*s: %.*s", SLICE_FMT(name), SLICE_FMT(value));

	x->headers = curl_slist_append(x->headers, line);
	REQUIRE(x->headers != NULL);
}

static void sign(struct exchange *x, const char *path)
{
	const struct s3_url *u = &x->client->url;
	AUTO(sigv4_freep)
	struct sigv4 *signer =
		sigv4_new(&u->key, slice_str(u->region), S("s3"), time(NULL));
	AUTO(buf_fini) struct buf signature = buf_new(LINE_MAX_LEN);
	uint8_t room[SIGV4_HEX_LEN];
	struct slice hash = sigv4_hash(x->request->body, room);
	const struct sigv4_field fields[] = {
		{S("Host"), slice_str(u->host)},
		{S("X-Amz-Content-Sha256"), hash},
		{S("X-Amz-Date"), sigv4_time(signer)},
		{S("X-Amz-Security-Token"), u->key.token},
	};
	const struct sigv4_request signed_part = {
		slice_str(x->request->method), slice_str(path), fields,
		ARRAY_LEN(fields) - (u->key.token.len == 0), hash};

	sigv4_sign(signer, &signed_part, &signature);
	for (size_t i = 0; i < signed_part.nfields; i++)
		add_header(x, fields[i].name, fields[i].value);
	add_header(x, S("Authorization"), buf_slice(&signature));
	add_header(x, S("Expect"), S("")); /* curl then leaves it out */
}

static size_t on_send(char *room, UNUSED size_t one, size_t size, void *arg)
{
	struct exchange *x = arg;
	struct slice part = slice_head(x->unsent, size);

	if (part.len > 0)
		memcpy(room, part.ptr, part.len);
	x->unsent = slice_skip(x->unsent, part.len);
	return part.len;
}

static bool is_success(long status)
{
	return status >= 200 && status < 300;
}

static size_t on_receive(char *data, UNUSED size_t one, size_t size, void *arg)
{
	struct exchange *x = arg;

	curl_easy_getinfo(x->client->curl, CURLINFO_RESPONSE_CODE, &x->status);

	size_t most = is_success(x->status) ? x->request->most : COMPLAINT_MAX;
	size_t room = most - MIN(most, buf_len(&x->body));

	buf_put(&x->body, slice_head(slice_of(data, size), room));
	x->is_cut = size > room;
	return x->is_cut ? 0 : size;
}

static CURLcode perform(struct exchange *x)
{
	const struct s3_url *u = &x->client->url;
	const struct s3_request *q = x->request;
	AUTO(freep) char *path = xasprintf("%s%s", u->root, q->target);
	AUTO(freep) char *url = xasprintf("%s%s", u->origin, path);
	AUTO(freep) char *range = xasprintf("0-%zu", MAX(q->most, 1) - 1);
	CURL *curl = x->client->curl;

	sign(x, path);
	curl_easy_reset(curl); /* keeps its connection */
	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, q->method);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, x->headers);
	curl_easy_setopt(curl, CURLOPT_HTTP_VERSION,
			 (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_S);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT, REQUEST_S);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, (long)KIB);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_S);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_receive);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, x);
	if (u->ca != NULL) {
		curl_easy_setopt(curl, CURLOPT_CAINFO, u->ca);
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	}
	if (q->is_range)
		curl_easy_setopt(curl, CURLOPT_RANGE, range);
	if (strcmp(q->method, "PUT") == 0) {
		curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
		curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE,
				 (curl_off_t)q->body.len);
		curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_send);
		curl_easy_setopt(curl, CURLOPT_READDATA, x);
	}

	CURLcode code = curl_easy_perform(curl);
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &x->status);
	return code;
}

static int judge_refusal(const struct exchange *x, struct err *e)
{
	struct slice code = s3_error_code(buf_slice(&x->body));
	bool may_pass = x->status >= 500 || x->status == 429 ||
			slice_eq(code, S("RequestTimeout"));

	if (x->status == 404 && slice_eq(code, S("NoSuchKey"))) {
		errno = ENOENT;
		return err_sys(e, "%s", x->request->target);
	}
	return err_set(e, may_pass ? ERR_UNAVAILABLE : ERR_FAILED,
		       "it answered %ld %.*s to a %s", x->status,
		       SLICE_FMT(code), x->request->method);
}

static int try_once(struct s3_client *c, const struct s3_request *q,
		    struct buf *out, struct err *e)
{
	AUTO(exchange_fini)
	struct exchange x = {c, q, q->body,
			     buf_new(MAX(q->most, COMPLAINT_MAX))};

	if (read_key(&c->url, e) < 0)
		return -1;

	CURLcode code = perform(&x);
	if (code != CURLE_OK && !x.is_cut)
		return err_set(e, ERR_UNAVAILABLE, "%s",
			       curl_easy_strerror(code));
	if (x.status == 416 && q->is_range)
		return 0; /* an empty object has no first byte */
	if (!is_success(x.status))
		return judge_refusal(&x, e);
	if (x.is_cut && !q->is_range)
		return err_set(e, ERR_FAILED, "its answer is too long");
	buf_put(out, buf_slice(&x.body));
	REQUIRE(!out->bad);
	return 0;
}

static time_t clock_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec;
}

int s3_call(struct s3_client *c, const struct s3_request *q, struct buf *out,
	    struct err *e)
{
	time_t since = clock_s();

	if (since < c->rest_until) {
		*e = c->last_failure;
		return -1;
	}
	for (unsigned tries = 1; try_once(c, q, out, e) < 0; tries++) {
		if (e->code == ERR_UNAVAILABLE && tries < TRIES &&
		    clock_s() - since < TRYING_S) {
			usleep((FIRST_PAUSE_MS << tries) * 1000U);
			continue;
		}
		err_prefix(e, "S3 at %s, bucket %s", c->url.host,
			   c->url.bucket);
		if (e->code == ERR_UNAVAILABLE) {
			c->rest_until = clock_s() + REST_S;
			c->last_failure = *e;
		}
		return -1;
	}
	return 0;
}
