#include "vault/vault.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "crypto/crypto.h"
#include "vault/lease.h"
#include "vault/manage.h"
#include "vault/prefix.h"
#include "vault/rekey.h"
#include "wire/channel.h"

#define LOCK_FILE VAULT_FOLDER "/lock"
#define BUSY_POLL_MS 50
#define REQUEST_MS 30000 /* for a new connection to make its request */

enum phase {
	PHASE_NEW = 1,	/* has shown no key */
	PHASE_UNLOCKED, /* may make one request */
	PHASE_CHANGING, /* waits for gateways to confirm its change */
	PHASE_CHECKING, /* waits for a provider */
	PHASE_ANSWERED, /* keeps the vault, and its lease if it has one */
};

struct client {
	LIST_ENTRY(client) link;
	struct vault *vault;
	struct channel *channel;
	enum phase phase;
	struct timer deadline;
	char tenant[VAULT_NAME_LEN + 1];
	char *key_file; /* that it showed, or empty */
	struct lease *lease;
	struct buf result; /* of a change, until it has settled */
	struct entry checked;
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

/* A change to a login, or with no rows to a prefix, may touch any secret. */
static void spread(struct vault *v, const char *tenant,
		   const struct secret_row *changed)
{
	struct client *c = NULL;

	if (changed != NULL)
		cache_forget(v->cache, tenant, changed->name);
	if (changed == NULL || strcmp(tenant, VAULT_LOGINS) == 0) {
		cache_forget_dependents(v->cache);
		tenant = NULL;
		changed = NULL;
	}
	LIST_FOREACH(c, &v->clients, link)
		if (c->lease != NULL)
			lease_refresh(c->lease, tenant, changed);
}

static void publish(struct client *changer, const struct secret_row *changed)
{
	changer->phase = PHASE_CHANGING;
	timer_stop(&changer->deadline);
	spread(changer->vault, changer->tenant, changed);
	on_settled(changer->vault);
}

/* Even the master key may be another. If ours is of no use, nothing opens. */
static void on_peers_change(void *owner, const char *tenant,
			    const struct secret_row *changed)
{
	struct vault *v = owner;
	struct err why;

	if (changed == NULL && v->key_file != NULL) {
		cache_forget_all(v->cache);
		if (safe_unlock(&v->safe, v->key_file, &why) < 0 &&
		    why.code != ERR_UNAVAILABLE)
			log_say("%s", why.text);
	}
	spread(v, tenant, changed);
}

static void on_peers_broken(void *owner)
{
	vault_leave(owner);
}

void vault_join(struct vault *v, struct peers *peers)
{
	v->safe.shared = peers_attach(
		peers, v->loop,
		(struct peers_handler){on_peers_change, on_peers_broken, v});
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
	c->key_file = xstrdup(path);
	free(c->vault->key_file);
	c->vault->key_file = xstrdup(path);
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

	if (f->body.bad)
		return err_set(e, ERR_INVALID, "malformed frame %u", f->type);
	if (vault_name_parse(id, "sandbox", sandbox, e) < 0 ||
	    grant_new(&c->vault->safe, c->tenant, sandbox, policy, out, e) < 0)
		return -1;
	return grant_read_rest(*out, &f->body, e);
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
	c->lease = lease_new(c->vault->loop, ends[0], TAKE(grant),
			     c->vault->cache, handler);
	answer(c, VAULT_LEASED, S(""), ends[1]);
	return 0;
}

static int do_change(struct client *c, struct frame *f, struct err *e)
{
	static const struct {
		int (*make)(struct safe *s, const char *tenant,
			    struct reader *fields, struct entry *changed,
			    struct err *e);
		bool is_described;
	} changes[] = {
		[VAULT_SET] = {manage_set},
		[VAULT_SET_SOURCE] = {manage_set_source},
		[VAULT_REMOVE] = {manage_remove},
		[VAULT_CREATE] = {manage_create, true},
		[VAULT_CREATE_SOURCE] = {manage_create_source, true},
		[VAULT_ROTATE] = {manage_rotate, true},
		[VAULT_ROTATE_SOURCE] = {manage_rotate_source, true},
	};
	AUTO(entry_fini) struct entry changed = {0};
	struct safe *safe = &c->vault->safe;

	REQUIRE(f->type < ARRAY_LEN(changes) && changes[f->type].make != NULL);
	if (safe_begin(safe, STORE_ALOUD, e) < 0 ||
	    safe_end(safe,
		     changes[f->type].make(safe, c->tenant, &f->body, &changed,
					   e),
		     e) < 0)
		return -1;
	c->result = buf_new(VAULT_ANSWER_MAX);
	if (changes[f->type].is_described)
		manage_describe(changed.row, false, &c->result);
	publish(c, changed.row);
	return 0;
}

static int do_list(struct client *c, struct frame *f, struct err *e)
{
	AUTO(buf_fini) struct buf out = buf_new(VAULT_ANSWER_MAX);

	if (frame_done(f, e) < 0 ||
	    (f->type == VAULT_LIST ? manage_list : prefix_list)(
		    &c->vault->safe, c->tenant, &out, e) < 0)
		return -1;
	answer(c, VAULT_DONE, buf_slice(&out), -1);
	return 0;
}

static int do_grant(struct client *c, struct frame *f, struct err *e)
{
	struct safe *safe = &c->vault->safe;

	if (safe_begin(safe, STORE_ALOUD, e) < 0 ||
	    safe_end(safe,
		     (f->type == VAULT_GRANT ? prefix_grant : prefix_ungrant)(
			     safe, c->tenant, &f->body, e),
		     e) < 0)
		return -1;
	publish(c, NULL);
	return 0;
}

static int do_rekey(struct client *c, struct frame *f, struct err *e)
{
	AUTO(buf_fini) struct buf out = buf_new(KIB);
	bool keep_old = rd_u8(&f->body);

	if (frame_done(f, e) < 0 ||
	    rekey(&c->vault->safe, c->key_file, keep_old, &out, e) < 0)
		return -1;
	answer(c, VAULT_DONE, buf_slice(&out), -1);
	return 0;
}

static void answer_check(struct client *c, uint64_t until_ms)
{
	uint8_t room[sizeof(until_ms)];
	struct buf out = buf_over(room, sizeof(room));

	buf_be64(&out, until_ms);
	answer(c, VAULT_DONE, buf_slice(&out), -1);
}

static int do_check(struct client *c, struct frame *f, struct err *e)
{
	struct slice reference = rd_str8(&f->body),
		     settings = rd_str32(&f->body);
	struct vault *v = c->vault;

	if (frame_done(f, e) < 0 ||
	    manage_find(&v->safe, c->tenant, reference, &c->checked, e) < 0)
		return -1;
	if (c->checked.value == NULL)
		return err_set(e, ERR_FAILED, "the secret is damaged");
	if (entry_has_source(&c->checked)) {
		c->phase = PHASE_CHECKING;
		cache_want(v->cache, c->tenant, &c->checked, settings, true);
	} else {
		entry_fini(&c->checked);
		answer_check(c, 0);
	}
	return 0;
}

/* By the record as it is now, which may have a newer refresh token. */
static void finish_check(struct client *c)
{
	AUTO(entry_fini) struct entry now = {0};
	struct vault *v = c->vault;
	struct yield y = {0};
	struct err why;

	if (safe_get(&v->safe, c->tenant, c->checked.row->name, &now, &why) ==
		    0 &&
	    entry_has_source(&now))
		y = cache_peek(v->cache, c->tenant, &now);
	entry_fini(&c->checked);
	err_fill(&why, ERR_UNAVAILABLE,
		 "the secret changed meanwhile; try again");
	if (y.error == NULL && y.value.len > 0)
		answer_check(c, y.until_ms);
	else
		refuse(c, y.error != NULL ? y.error : &why);
}

static void on_fetched(void *owner, const char *tenant,
		       const struct secret_row *row)
{
	struct client *c = NULL;

	LIST_FOREACH(c, &((struct vault *)owner)->clients, link) {
		if (c->lease != NULL)
			lease_deliver(c->lease, tenant, row);
		else if (c->phase == PHASE_CHECKING &&
			 strcmp(c->tenant, tenant) == 0 &&
			 row_matches(row, c->checked.row->name))
			finish_check(c);
	}
}

static bool is_used(void *owner, const char *tenant,
		    const struct secret_row *row)
{
	const struct client *c = NULL;

	LIST_FOREACH(c, &((struct vault *)owner)->clients, link)
		if (c->lease != NULL && lease_uses(c->lease, tenant, row))
			return true;
	return false;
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
	[VAULT_SET] = {PHASE_UNLOCKED, do_change},
	[VAULT_REMOVE] = {PHASE_UNLOCKED, do_change},
	[VAULT_LIST] = {PHASE_UNLOCKED, do_list},
	[VAULT_CREATE] = {PHASE_UNLOCKED, do_change},
	[VAULT_ROTATE] = {PHASE_UNLOCKED, do_change},
	[VAULT_SET_SOURCE] = {PHASE_UNLOCKED, do_change},
	[VAULT_CREATE_SOURCE] = {PHASE_UNLOCKED, do_change},
	[VAULT_ROTATE_SOURCE] = {PHASE_UNLOCKED, do_change},
	[VAULT_CHECK] = {PHASE_UNLOCKED, do_check},
	[VAULT_GRANT] = {PHASE_UNLOCKED, do_grant},
	[VAULT_UNGRANT] = {PHASE_UNLOCKED, do_grant},
	[VAULT_GRANTS] = {PHASE_UNLOCKED, do_list},
	[VAULT_REKEY] = {PHASE_UNLOCKED, do_rekey},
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
	entry_fini(&c->checked);
	free(c->key_file);
	free(c);
}

static void on_close(void *owner, UNUSED const struct err *e)
{
	struct client *c = owner;
	struct vault *v = c->vault;

	client_free(c);
	on_settled(v);
	if (LIST_EMPTY(&v->clients) && !v->leaving)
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
	{VAULT_SET_SOURCE, false, on_request},
	{VAULT_CREATE_SOURCE, false, on_request},
	{VAULT_ROTATE_SOURCE, false, on_request},
	{VAULT_CHECK, false, on_request},
	{VAULT_GRANT, false, on_request},
	{VAULT_UNGRANT, false, on_request},
	{VAULT_GRANTS, false, on_request},
	{VAULT_REKEY, false, on_request},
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
	if (!v->leaving)
		timer_stop(&v->idle);
}

static void on_idle(struct timer *t)
{
	struct vault *v = CONTAINER_OF(t, struct vault, idle);

	if (cache_is_busy(v->cache))
		timer_start(t, BUSY_POLL_MS);
	else
		loop_stop(v->loop);
}

void vault_leave(struct vault *v)
{
	v->leaving = true;
	cache_wind_down(v->cache);
	on_idle(&v->idle);
}

void vault_init(struct vault *v, struct loop *loop, const char *home,
		struct launcher *launcher)
{
	*v = (struct vault){.loop = loop, .safe.home = home, .lock = -1};
	v->cache = cache_new(loop, &v->safe, launcher,
			     (struct cache_handler){on_fetched, is_used, v});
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
	cache_free(v->cache);
	safe_fini(&v->safe);
	free(v->key_file);
	closep(&v->lock);
}
