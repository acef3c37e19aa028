#include "vault/peers.h"

#include <poll.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/stores.h"
#include "base/text.h"
#include "store/helper.h"
#include "store/shared.h"
#include "wire/channel.h"
#include "wire/vault.h"

#define CALL_WAIT_S 30
#define FIRST_NEWS_MS 5000
#define NOTICE_MAX (8 * KIB)

struct peers {
	struct db guarded; /* `remote`, while we would hear of a change */
	struct db *remote;
	struct store *store;
	char origin[SHARED_ORIGIN_LEN + 1];
	struct helper caller, watcher;

	struct peers_handler handler;
	struct channel *news;
	struct watch caller_exit;
	struct timer silence, doubt;
	bool is_lost;
};

static struct peers *self(struct db *db)
{
	return CONTAINER_OF(db, struct peers, guarded);
}

static int refuse(struct err *e)
{
	return err_set(e, ERR_UNAVAILABLE,
		       "PostgreSQL has been out of reach for over %d seconds",
		       PEERS_SILENCE_MS / 1000);
}

static int run(struct db *db, const struct db_statement *st, struct arena *a,
	       struct db_row **rows, struct err *e)
{
	struct db *remote = self(db)->remote;

	/* What reads nothing may be the release of a lock. */
	return self(db)->is_lost && rows != NULL
		       ? refuse(e)
		       : remote->ops->run(remote, st, a, rows, e);
}

static int begin(struct db *db, bool writes, struct err *e)
{
	struct db *remote = self(db)->remote;

	return self(db)->is_lost ? refuse(e)
				 : remote->ops->begin(remote, writes, e);
}

/* A commit that fails may have happened, and we ignore our own notices. */
static int end(struct db *db, int result, struct err *e)
{
	struct peers *p = self(db);

	if (p->remote->ops->end(p->remote, result, e) == 0)
		return 0;
	if (result == 0)
		timer_start(&p->doubt, 0);
	return -1;
}

static void free_remote(struct db *db)
{
	db_freep(&self(db)->remote);
}

static void report_anything(const struct peers *p)
{
	p->handler.on_change(p->handler.owner, NULL, NULL);
}

static void on_doubt(struct timer *t)
{
	report_anything(CONTAINER_OF(t, struct peers, doubt));
}

static void on_silence(struct timer *t)
{
	struct peers *p = CONTAINER_OF(t, struct peers, silence);

	p->is_lost = true;
	report_anything(p);
}

static int on_sign_of_life(void *owner, struct frame *f, struct err *e)
{
	struct peers *p = owner;

	timer_start(&p->silence, PEERS_SILENCE_MS);
	if (TAKE_LEAVING(p->is_lost, false) || f->type == STORAGE_LISTENING)
		report_anything(p);
	return frame_done(f, e);
}

static int on_deaf(UNUSED void *owner, struct frame *f, struct err *e)
{
	return frame_done(f, e);
}

static int on_changed(void *owner, struct frame *f, UNUSED struct err *e)
{
	const struct peers *p = owner;
	struct shared_notice n = shared_notice_parse(rd_rest(&f->body));
	char tenant[VAULT_NAME_LEN + 1], name[VAULT_NAME_LEN + 1];
	char id[VAULT_UUID_LEN + 1];
	struct err other; /* such as a prefix, which may bear on any secret */

	if (slice_eq(n.origin, slice_str(p->origin)))
		return 0;
	if (vault_name_parse(n.tenant, "tenant", tenant, &other) == 0 &&
	    vault_name_parse(n.name, "secret", name, &other) == 0 &&
	    vault_uuid_parse(n.id, id))
		p->handler.on_change(p->handler.owner, tenant,
				     &(struct secret_row){name, id});
	else
		report_anything(p);
	return 0;
}

static void on_watcher_gone(void *owner, UNUSED const struct err *e)
{
	struct peers *p = owner;

	channel_free(TAKE(p->news));
	p->handler.on_broken(p->handler.owner);
}

static void on_caller_gone(struct watch *w, UNUSED int events)
{
	const struct peers *p = CONTAINER_OF(w, struct peers, caller_exit);

	watch_stop(w);
	p->handler.on_broken(p->handler.owner);
}

int peers_start(const char *home, struct peers **out, struct err *e)
{
	AUTO(stores_fini) struct stores stores = {0};

	*out = NULL;
	if (stores_read(home, &stores, e) < 0)
		return -1;
	if (stores.database[0] == '\0')
		return 0;

	struct peers *p = NEW(struct peers);
	p->caller = p->watcher = HELPER_NONE;
	if (helper_start(&p->caller, STORAGE_SECRETS, home, "", CALL_WAIT_S,
			 e) < 0 ||
	    helper_start(&p->watcher, STORAGE_WATCH, home, "", 0, e) < 0) {
		peers_free(p);
		return -1;
	}
	/* Else its first news would undo the work for our first client. */
	poll(&(struct pollfd){p->watcher.fd, POLLIN}, 1, FIRST_NEWS_MS);
	*out = p;
	return 0;
}

struct store *peers_attach(struct peers *p, struct loop *loop,
			   struct peers_handler handler)
{
	static const struct db_ops db_ops = {
		.run = run, .begin = begin, .end = end, .free = free_remote};
	static const struct frame_rule rules[] = {
		{STORAGE_LISTENING, false, on_sign_of_life},
		{STORAGE_ALIVE, false, on_sign_of_life},
		{STORAGE_CHANGED, false, on_changed},
		{STORAGE_DEAF, false, on_deaf},
	};
	static const struct channel_ops news_ops = {
		.rules = rules,
		.nrules = ARRAY_LEN(rules),
		.max_body = NOTICE_MAX,
		.on_close = on_watcher_gone,
	};
	struct buf origin = buf_over(p->origin, SHARED_ORIGIN_LEN);
	uint8_t random[SHARED_ORIGIN_LEN / 2];

	REQUIRE(getentropy(random, sizeof(random)) == 0);
	text_hex(&origin, slice_of(random, sizeof(random)));
	p->guarded.ops = &db_ops;
	p->remote = db_new_remote(&p->caller);
	p->store = store_new_shared(&p->guarded, p->origin);
	p->handler = handler;
	p->news = channel_new(loop, TAKE_FD(p->watcher.fd), &news_ops, p);
	watch_init(&p->caller_exit, loop, p->caller.child.pidfd,
		   on_caller_gone);
	watch_set(&p->caller_exit, WATCH_READ);
	timer_init(&p->doubt, loop, on_doubt);
	timer_init(&p->silence, loop, on_silence);
	timer_start(&p->silence, PEERS_SILENCE_MS);
	return p->store;
}

void peers_free(struct peers *p)
{
	if (p == NULL)
		return;
	timer_stop(&p->silence);
	timer_stop(&p->doubt);
	watch_stop(&p->caller_exit);
	channel_free(p->news);
	if (p->store != NULL)
		p->store->ops->free(p->store);
	helper_stop(&p->watcher);
	helper_stop(&p->caller);
	free(p);
}
