#include "vault/vault.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "crypto/crypto.h"
#include "vault/lease.h"
#include "vault/manage.h"
#include "wire/channel.h"

#define LOCK_FILE VAULT_FOLDER "/lock"
#define REQUEST_MS 30000 /* for a new connection to make its request */

enum phase {
	PHASE_NEW = 1,	/* has shown no key */
	PHASE_UNLOCKED, /* may make one request */
	PHASE_CHANGING, /* waits for gateways to confirm its change */
	PHASE_ANSWERED, /* keeps the vault, and its lease if it has one */
};

struct client {
	LIST_ENTRY(client) link;
	struct vault *vault;
	struct channel *channel;
	enum phase phase;
	struct timer deadline;
	char tenant[VAULT_NAME_LEN + 1];
	struct lease *lease;
	struct buf result; /* of a change, until it has settled */
};

static void answer(struct client *c, uint8_t type, struct slice body, int fd)
{
	c->phase = PHASE_ANSWERED;
	timer_stop(&c->deadline);
	channel_send_fd(c->channel, type, body, fd);
}

static void refuse(struct client *c, const struct err *e)
{
	AUTO(buf_fini) struct buf out = buf_new(2 * sizeof(e->text));

	buf_u8(&out, (uint8_t)e->code);
	buf_str16(&out, slice_str(e->text));
	answer(c, VAULT_FAILED, buf_slice(&out), -1);
}

/* Answers those who made changes, once no gateway can use an old value. */
static void on_settled(void *owner)
{
	struct vault *v = owner;
	struct client *c = NULL;

	LIST_FOREACH(c, &v->clients, link)
		if (c->lease != NULL && !lease_settled(c->lease))
			return;
	LIST_FOREACH(c, &v->clients, link)
		if (c->phase == PHASE_CHANGING)
			answer(c, VAULT_DONE, buf_slice(&c->result), -1);
}

static void publish(struct client *changer, const struct secret_row *changed)
{
	struct client *c = NULL;

	changer->phase = PHASE_CHANGING;
	timer_stop(&changer->deadline);
	LIST_FOREACH(c, &changer->vault->clients, link)
		if (c->lease != NULL)
			lease_refresh(c->lease, changer->tenant, changed);
	on_settled(changer->vault);
}

/*
 * A second vault could change secrets without the first one's leases knowing.
 */
static int lock_home(struct vault *v, struct err *e)
{
	if (v->lock >= 0)
		return 0;

	AUTO(freep) char *path = xasprintf("%s/" LOCK_FILE, v->safe.home);
	AUTO(closep)
	int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0) {
		v->lock = TAKE_FD(fd);
		return 0;
	}
	if (errno != EWOULDBLOCK)
		return err_sys(e, "lock %s", path);
	return err_set(e, ERR_UNAVAILABLE,
		       "another vault holds %s, but its socket has been "
		       "removed; try again once its sandboxes have ended",
		       path);
}

static int do_hello(struct client *c, struct frame *f, struct err *e)
{
	uint32_t protocol = rd_be32(&f->body);
	struct slice tenant = rd_str8(&f->body);
	struct slice key_file = rd_str16(&f->body);
	char path[PATH_MAX];

	if (protocol != VAULT_PROTOCOL)
		return err_set(
			e, ERR_UNAVAILABLE,
			"a vault of airlock " AIRLOCK_VERSION
			" is still running, and speaks another protocol; "
			"end process %d, or wait for its sandboxes",
			getpid());
	if (frame_done(f, e) < 0 ||
	    vault_name_parse(tenant, "tenant", c->tenant, e) < 0)
		return -1;
	if (!slice_to_str(key_file, path, sizeof(path)) ||
	    (path[0] != '\0' && path[0] != '/'))
		return err_set(e, ERR_INVALID,
			       "master_key_file is not an absolute path");
	if (lock_home(c->vault, e) < 0 ||
	    safe_unlock(&c->vault->safe, path, e) < 0)
		return -1;
	c->phase = PHASE_UNLOCKED;
	channel_send(c->channel, VAULT_WELCOME, S(""));
	return 0;
}

static int read_grant(struct client *c, struct frame *f, struct grant **out,
		      struct err *e)
{
	struct slice id = rd_str8(&f->body);
	struct slice policy = rd_str32(&f->body);
	char sandbox[VAULT_NAME_LEN + 1];

	if (frame_done(f, e) < 0 ||
	    vault_name_parse(id, "sandbox", sandbox, e) < 0)
		return -1;
	return grant_new(&c->vault->safe, c->tenant, sandbox, policy, out, e);
}

static int do_open(struct client *c, struct frame *f, struct err *e)
{
	AUTO(grant_freep) struct grant *grant = NULL;
	AUTO(buf_fini) struct buf pem = buf_new(CA_OUTPUT_MAX);

	if (read_grant(c, f, &grant, e) < 0 || grant_check(grant, e) < 0 ||
	    ca_write_pem(grant->ca, time(NULL), &pem, e) < 0)
		return -1;
	answer(c, VAULT_DONE, buf_slice(&pem), -1);
	return 0;
}

static int do_lease(struct client *c, struct frame *f, struct err *e)
{
	AUTO(grant_freep) struct grant *grant = NULL;
	struct lease_handler handler = {on_settled, c->vault};
	int ends[2];

	if (read_grant(c, f, &grant, e) < 0)
		return -1;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_sys(e, "make a lease's channel");
	c->lease = lease_new(c->vault->loop, ends[0], TAKE(grant), handler);
	answer(c, VAULT_LEASED, S(""), ends[1]);
	return 0;
}

static int do_set(struct client *c, struct frame *f, struct err *e)
{
	AUTO(entry_fini) struct entry changed = {0};

	if (manage_set(&c->vault->safe, c->tenant, &f->body, &changed, e) < 0)
		return -1;
	publish(c, changed.row);
	return 0;
}

static int publish_described(struct client *c, const struct secret_row *row)
{
	c->result = buf_new(VAULT_ANSWER_MAX);
	manage_describe(row, false, &c->result);
	publish(c, row);
	return 0;
}

static int do_create(struct client *c, struct frame *f, struct err *e)
{
	AUTO(entry_fini) struct entry changed = {0};

	if (manage_create(&c->vault->safe, c->tenant, &f->body, &changed, e) <
	    0)
		return -1;
	return publish_described(c, changed.row);
}

static int do_rotate(struct client *c, struct frame *f, struct err *e)
{
	AUTO(entry_fini) struct entry changed = {0};

	if (manage_rotate(&c->vault->safe, c->tenant, &f->body, &changed, e) <
	    0)
		return -1;
	return publish_described(c, changed.row);
}

static int do_remove(struct client *c, struct frame *f, struct err *e)
{
	AUTO(entry_fini) struct entry changed = {0};

	if (manage_remove(&c->vault->safe, c->tenant, &f->body, &changed, e) <
	    0)
		return -1;
	publish(c, changed.row);
	return 0;
}

static int do_list(struct client *c, struct frame *f, struct err *e)
{
	AUTO(buf_fini) struct buf out = buf_new(VAULT_ANSWER_MAX);

	if (frame_done(f, e) < 0 ||
	    manage_list(&c->vault->safe, c->tenant, &out, e) < 0)
		return -1;
	answer(c, VAULT_DONE, buf_slice(&out), -1);
	return 0;
}

/* Derived, as a sandbox's CA is, and so never stored. Wipes room. */
static int answer_derived(struct client *c, const struct buf *context,
			  uint8_t *room, size_t len, struct err *e)
{
	if (!crypto_hkdf(secret_expose(c->vault->safe.ca_seed),
			 buf_slice(context), room, len))
		return err_crypto(e, "derive a key");
	answer(c, VAULT_DONE, slice_of(room, len), -1);
	explicit_bzero(room, len);
	return 0;
}

static int do_webhook_secret(struct client *c, struct frame *f, struct err *e)
{
	AUTO(buf_fini) struct buf context = buf_new(KIB);
	uint8_t bytes[VAULT_WEBHOOK_SECRET_LEN];

	buf_str8(&context, S("airlock webhook 1"));
	buf_str8(&context, slice_str(c->tenant));
	buf_str8(&context, rd_str8(&f->body));
	if (frame_done(f, e) < 0)
		return -1;
	return answer_derived(c, &context, bytes, sizeof(bytes), e);
}

static int do_snapshot_key(struct client *c, struct frame *f, struct err *e)
{
	AUTO(buf_fini) struct buf context = buf_new(KIB);
	uint8_t key[VAULT_SNAPSHOT_KEY_LEN];

	buf_str8(&context, S("airlock snapshots 1"));
	buf_str8(&context, slice_str(c->tenant));
	if (frame_done(f, e) < 0)
		return -1;
	return answer_derived(c, &context, key, sizeof(key), e);
}

/* Each is served in one phase only. One that fails is answered with why. */
static const struct request {
	enum phase phase;
	int (*serve)(struct client *c, struct frame *f, struct err *e);
} requests[] = {
	[VAULT_HELLO] = {PHASE_NEW, do_hello},
	[VAULT_OPEN] = {PHASE_UNLOCKED, do_open},
	[VAULT_LEASE] = {PHASE_UNLOCKED, do_lease},
	[VAULT_SET] = {PHASE_UNLOCKED, do_set},
	[VAULT_REMOVE] = {PHASE_UNLOCKED, do_remove},
	[VAULT_LIST] = {PHASE_UNLOCKED, do_list},
	[VAULT_CREATE] = {PHASE_UNLOCKED, do_create},
	[VAULT_ROTATE] = {PHASE_UNLOCKED, do_rotate},
	[VAULT_WEBHOOK_SECRET] = {PHASE_UNLOCKED, do_webhook_secret},
	[VAULT_SNAPSHOT_KEY] = {PHASE_UNLOCKED, do_snapshot_key},
};

static int on_request(void *owner, struct frame *f, struct err *e)
{
	struct client *c = owner;
	struct err why;

	if (f->type >= ARRAY_LEN(requests) ||
	    requests[f->type].phase != c->phase)
		return err_set(e, ERR_DENIED, "request %u is out of turn",
			       f->type);
	if (requests[f->type].serve(c, f, &why) < 0)
		refuse(c, &why);
	return 0;
}

static void client_free(struct client *c)
{
	LIST_REMOVE(c, link);
	timer_stop(&c->deadline);
	lease_free(c->lease);
	channel_free(c->channel);
	buf_fini(&c->result);
	free(c);
}

static void on_close(void *owner, UNUSED const struct err *e)
{
	struct client *c = owner;
	struct vault *v = c->vault;

	client_free(c);
	on_settled(v);
	if (LIST_EMPTY(&v->clients))
		timer_start(&v->idle, VAULT_IDLE_MS);
}

static void on_deadline(struct timer *t)
{
	on_close(CONTAINER_OF(t, struct client, deadline), NULL);
}

static const struct frame_rule rules[] = {
	{VAULT_HELLO, false, on_request},
	{VAULT_OPEN, false, on_request},
	{VAULT_LEASE, false, on_request},
	{VAULT_SET, false, on_request},
	{VAULT_REMOVE, false, on_request},
	{VAULT_LIST, false, on_request},
	{VAULT_CREATE, false, on_request},
	{VAULT_ROTATE, false, on_request},
	{VAULT_WEBHOOK_SECRET, false, on_request},
	{VAULT_SNAPSHOT_KEY, false, on_request},
};

static const struct channel_ops ops = {
	.rules = rules,
	.nrules = ARRAY_LEN(rules),
	.max_body = VAULT_REQUEST_MAX,
	.max_queue = VAULT_ANSWER_MAX + KIB,
	.wipe = true,
	.on_close = on_close,
};

void vault_accept(struct vault *v, int fd)
{
	if (!vault_peer_is_us(fd)) {
		close(fd);
		return;
	}

	struct client *c = NEW(struct client);
	c->vault = v;
	c->phase = PHASE_NEW;
	c->channel = channel_new(v->loop, fd, &ops, c);
	timer_init(&c->deadline, v->loop, on_deadline);
	timer_start(&c->deadline, REQUEST_MS);
	LIST_INSERT_HEAD(&v->clients, c, link);
	timer_stop(&v->idle);
}

static void on_idle(struct timer *t)
{
	loop_stop(CONTAINER_OF(t, struct vault, idle)->loop);
}

void vault_init(struct vault *v, struct loop *loop, const char *home)
{
	*v = (struct vault){.loop = loop, .safe.home = home, .lock = -1};
	timer_init(&v->idle, loop, on_idle);
	timer_start(&v->idle, VAULT_IDLE_MS);
}

void vault_fini(struct vault *v)
{
	for (struct client *c = LIST_FIRST(&v->clients), *next = NULL;
	     c != NULL; c = next) {
		next = LIST_NEXT(c, link);
		client_free(c);
	}
	timer_stop(&v->idle);
	safe_fini(&v->safe);
	closep(&v->lock);
}
