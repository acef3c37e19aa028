/*
 * The archives that a build copies from. One comes with no key, to a URL that
 * this server has signed. Here it is only bytes, under a name that the tenant
 * has chosen and nobody else can use.
 */
#include <errno.h>
#include <inttypes.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "image/plan.h"
#include "server/e2b_templates/builds.h"
#include "server/e2b_templates/handlers.h"
#include "server/share.h"

#define URL_VALID_S 3600
#define TENANT_GIB 16
#define TENANT_FILES_MAX 10000
#define BATCH (1 * MIB)
/* What still arrives after a pause, and a batch. */
#define WAITING_MAX (2 * BATCH + HTTP_UNPAUSED_MAX)
#define SILENCE_MS 300000

struct upload {
	struct call *call; /* NULL once it has gone */
	struct server *server;
	char tenant[NAME_MAX + 1], name[DIGEST_HEX_LEN + 1];
	char part[ID_SIZE]; /* its name until it is whole */
	struct buf waiting;
	struct timer silence;
	bool ended, busy;

	/* The worker's, while it is busy. */
	struct job job;
	struct buf batch;
	enum {
		UPLOAD_WRITE,
		UPLOAD_KEEP,
		UPLOAD_DROP
	} task;
	int folder, fd;
	bool failed;
	struct err error;
};

static uint8_t signing_key[32];

static void make_key(void)
{
	REQUIRE(RAND_bytes(signing_key, sizeof(signing_key)) == 1);
}

static const char *sign(struct call *c, const char *tenant, const char *name,
			uint64_t expiry)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	AUTO(freep)
	char *text = xasprintf("%" PRIu64 "/%s/%s", expiry, name, tenant);
	uint8_t mac[EVP_MAX_MD_SIZE];
	unsigned len = 0;

	pthread_once(&once, make_key);
	REQUIRE(HMAC(EVP_sha256(), signing_key, sizeof(signing_key),
		     (uint8_t *)text, strlen(text), mac, &len) != NULL);
	return hash_text(&c->arena, slice_of(mac, len));
}

int upload_offer(struct call *c)
{
	const char *name = call_parameter(c, "hash"),
		   *tenant = c->principal.tenant;
	uint64_t expiry = (uint64_t)now_ms() / 1000 + URL_VALID_S;

	if (templates_may_change(c) < 0)
		return -1;
	if (!plan_is_upload_name(name))
		return call_fail(c, API_INVALID,
				 "the hash must be in hexadecimal");

	AUTO(closep)
	int folder = builds_open_uploads(&c->server->settings->home, tenant,
					 &c->error);
	if (folder < 0)
		return call_failed(c);

	/* Touching it keeps it for another day. */
	bool present = utimensat(folder, name, NULL, 0) == 0;
	return call_answer(
		c, 201,
		json_pack(
			"{sb so}", "present", present, "url",
			json_sprintf(
				"%s://%.*s/templates/uploads/%s/%s?expires=%" PRIu64
				"&signature=%s",
				c->server->settings->tls_cert != NULL ? "https"
								      : "http",
				SLICE_FMT(call_authority(c)), tenant, name,
				expiry, sign(c, tenant, name, expiry))));
}

/* It comes with no key, but its two buffers are the tenant's all the same. */
static int charge(struct call *c, const char *tenant)
{
	uint64_t most = 2 * WAITING_MAX;

	c->principal.tenant = tenant;
	if (share_join(c) < 0)
		return -1;
	return share_hold(c, (size_t)(c->head.has_length
					      ? MIN(c->head.length, most)
					      : most));
}

int upload_admit(struct call *c)
{
	const char *name = call_parameter(c, "hash");
	const char *expires = call_query(c, "expires"),
		   *given = call_query(c, "signature");
	uint64_t expiry = 0;

	if (given != NULL && expires != NULL && plan_is_upload_name(name) &&
	    slice_to_u64(slice_str(expires), INT64_MAX, &expiry) &&
	    expiry >= (uint64_t)now_ms() / 1000) {
		const char *right =
			sign(c, call_parameter(c, "tenant"), name, expiry);

		if (strlen(given) == strlen(right) &&
		    CRYPTO_memcmp(given, right, strlen(right)) == 0)
			return charge(c, call_parameter(c, "tenant"));
	}
	return call_fail(
		c, API_FORBIDDEN,
		"this URL is not signed, or has expired; start the build again");
}

/* Asked before each batch, since others may be uploading too. */
static int check_room(int folder, struct err *e)
{
	AUTO(closedirp) DIR *list = dir_list(folder, ".");
	uint64_t bytes = 0, files = 0;
	struct stat st;

	for (const char *name; (name = dir_next(list)) != NULL; files++)
		if (fstatat(folder, name, &st, 0) == 0)
			bytes += (uint64_t)st.st_size;
	if (bytes >> 30 >= TENANT_GIB || files > TENANT_FILES_MAX)
		return err_set(
			e, ERR_LIMIT,
			"a tenant's uploads of the last day may be %d, and take %d GiB",
			TENANT_FILES_MAX, TENANT_GIB);
	return 0;
}

static int store(struct upload *u, struct err *e)
{
	if (u->folder < 0) {
		u->folder = builds_open_uploads(&u->server->settings->home,
						u->tenant, e);
		if (u->folder < 0)
			return -1;
		u->fd = openat(u->folder, u->part,
			       O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		if (u->fd < 0)
			return err_sys(e, "make a file for an upload");
	}
	if (check_room(u->folder, e) < 0 ||
	    fd_write_all(u->fd, buf_slice(&u->batch), e) < 0)
		return -1;
	if (u->task == UPLOAD_KEEP &&
	    (fsync(u->fd) < 0 ||
	     renameat(u->folder, u->part, u->folder, u->name) < 0))
		return err_sys(e, "keep an upload");
	return 0;
}

static void work(struct job *j)
{
	struct upload *u = CONTAINER_OF(j, struct upload, job);

	u->failed = u->task == UPLOAD_DROP || store(u, &u->error) < 0;
	if (u->failed && u->fd >= 0)
		unlinkat(u->folder, u->part, 0);
	if (u->failed || u->task == UPLOAD_KEEP) {
		closep(&u->fd);
		closep(&u->folder);
	}
}

static void advance(struct upload *u)
{
	if (u->busy)
		return;
	u->task = u->call == NULL ? UPLOAD_DROP
		  : u->ended	  ? UPLOAD_KEEP
				  : UPLOAD_WRITE;
	if (u->task == UPLOAD_WRITE && buf_len(&u->waiting) < BATCH)
		return;
	buf_clear(&u->batch);
	u->waiting = TAKE_LEAVING(u->batch, u->waiting);
	u->busy = true;
	workers_submit(u->server->workers, &u->job);
}

static void answer(struct upload *u, struct call *c)
{
	c->error = u->error;
	if (!u->failed)
		call_answer(c, 200, NULL);
	else if (u->error.code == ERR_LIMIT || u->error.sys == ENOSPC)
		call_refuse(c, API_NO_SPACE, "%s", u->error.text);
	else
		call_break(c);
	call_finish(c);
}

static void on_worked(struct job *j)
{
	struct upload *u = CONTAINER_OF(j, struct upload, job);

	u->busy = false;
	if (!u->failed && u->task == UPLOAD_WRITE) {
		if (u->call != NULL)
			call_pause(u->call, false);
		advance(u);
		return;
	}
	if (u->call != NULL)
		answer(u, u->call);
	timer_stop(&u->silence);
	buf_fini(&u->waiting);
	buf_fini(&u->batch);
	free(u);
}

static void on_gone(void *owner)
{
	struct upload *u = owner;

	u->call = NULL;
	timer_stop(&u->silence);
	advance(u);
}

static void give_up(struct upload *u, enum api_error kind, const char *why)
{
	call_refuse(u->call, kind, "%s", why);
	call_finish(u->call);
	on_gone(u);
}

static void on_silence(struct timer *t)
{
	give_up(CONTAINER_OF(t, struct upload, silence), API_TOO_SLOW,
		"the upload has stalled");
}

static void on_body(void *owner, struct slice data)
{
	struct upload *u = owner;

	timer_start(&u->silence, SILENCE_MS);
	buf_put(&u->waiting, data);
	if (u->waiting.bad) {
		give_up(u, API_TOO_LARGE, "the upload has come too fast");
		return;
	}
	advance(u);
	if (buf_len(&u->waiting) >= BATCH)
		call_pause(u->call, true);
}

static void on_end(void *owner)
{
	struct upload *u = owner;

	u->ended = true;
	timer_stop(&u->silence);
	advance(u);
}

void upload_receive(struct call *c)
{
	static const struct call_events events = {on_gone, .on_body = on_body,
						  .on_end = on_end};
	struct upload *u = NEW(struct upload);

	*u = (struct upload){c,
			     c->server,
			     .waiting = buf_new(WAITING_MAX),
			     .job = {work, on_worked},
			     .batch = buf_new(WAITING_MAX),
			     .folder = -1,
			     .fd = -1};
	snprintf(u->tenant, sizeof(u->tenant), "%s",
		 call_parameter(c, "tenant"));
	snprintf(u->name, sizeof(u->name), "%s", call_parameter(c, "hash"));
	id_new("part-", u->part);
	timer_init(&u->silence, c->server->loop, on_silence);
	timer_start(&u->silence, SILENCE_MS);
	call_hold(c, &events, u);
}
