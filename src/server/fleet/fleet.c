/* A node from its settings to its end, and what the server asks of it. */
#include <netdb.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/mem.h"
#include "runtime/choice.h"
#include "server/fleet/links.h"
#include "server/fleet/pulse.h"
#include "server/fleet/steward.h"
#include "server/fleet/trust.h"
#include "server/listener.h"

#define LEASE_MS 30000
#define LEASE_MIN_MS 2000
#define LEASE_MAX_MS 3600000
#define SANDBOXES 1000
#define NAME_LEN_MAX 253

static int choose_name(struct fleet *f, const char *given, struct err *e)
{
	char host[NAME_LEN_MAX + 1] = "";

	if (given == NULL && gethostname(host, sizeof(host) - 1) < 0)
		return err_sys(e, "read the host's name");

	struct slice name = slice_str(given != NULL ? given : host);
	bool good = name.len > 0 && name.len <= NAME_LEN_MAX &&
		    ascii_is_alnum(name.ptr[0]);

	for (size_t i = 0; i < name.len; i++)
		good &= ascii_is_alnum(name.ptr[i]) ||
			slice_has(S("._-"), name.ptr[i]);
	f->self.name = arena_str(&f->arena, name);
	return good ? 0
		    : err_set(e, ERR_INVALID,
			      "--node-name: give up to %d letters, digits and ._-, beginning with a letter or digit",
			      NAME_LEN_MAX);
}

static const char *list_runtimes(const struct settings *set, struct arena *a)
{
	static const char *const names[] = {"firecracker", "qemu", "namespace"};
	const struct runtime_machine machine = {&set->home, set->firecracker,
						set->emulate,
						set->boot_timeout_ms};
	char room[64];
	struct buf list = buf_over(room, sizeof(room));

	buf_u8(&list, ' ');
	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		if (runtime_rank(names[i]) >= runtime_rank(set->min_runtime) &&
		    runtime_works(names[i], &machine))
			buf_printf(&list, "%s ", names[i]);
	return arena_str(a, buf_slice(&list));
}

static int check_settings(const struct server *s, struct err *e)
{
	const struct settings *set = s->settings;

	if (set->database == NULL || set->blobs == NULL)
		return err_set(
			e, ERR_INVALID,
			"--node-listen needs the settings `database` and `blobs`, which all nodes share");
	if (s->open_to_all)
		return err_set(e, ERR_INVALID,
			       "--no-auth cannot go with --node-listen");
	if (set->node_lease_ms != 0 && (set->node_lease_ms < LEASE_MIN_MS ||
					set->node_lease_ms > LEASE_MAX_MS))
		return err_set(e, ERR_INVALID,
			       "--node-lease: give from 2s to 1h");
	return 0;
}

static uint64_t or_else(uint64_t set, uint64_t usual)
{
	return set != 0 ? set : usual;
}

int fleet_prepare(struct server *s, struct err *e)
{
	const struct settings *set = s->settings;
	uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) *
			  (uint64_t)sysconf(_SC_PAGESIZE);

	if (set->node_listen == NULL)
		return 0;
	if (check_settings(s, e) < 0)
		return -1;

	struct fleet *f = s->fleet = NEW(struct fleet);
	f->server = s;
	f->self = (struct node_row){
		.runtimes = list_runtimes(set, &f->arena),
		.version = AIRLOCK_VERSION,
		.lease_ms = (int64_t)or_else(set->node_lease_ms, LEASE_MS),
		.sandboxes_max =
			(int64_t)or_else(set->node_sandboxes, SANDBOXES),
		.memory_mib_max =
			(int64_t)(or_else(set->node_memory_bytes, memory) /
				  MIB),
	};
	return choose_name(f, set->node_name, e);
}

/* In numbers, so that no other node's loop has to look a name up. */
static int choose_address(struct fleet *f, struct err *e)
{
	const char *given = f->server->settings->node_address;
	const char *bound = listener_url(f->door) + strlen("https://");
	AUTO(addrinfo_freep) struct addrinfo *found = NULL;
	char host[NI_MAXHOST], port[NI_MAXSERV];

	if (listener_resolve(given != NULL ? given : bound, 0, &found, e) < 0)
		return err_wrap(e, "--node-address");
	if (getnameinfo(found->ai_addr, found->ai_addrlen, host, sizeof(host),
			port, sizeof(port),
			NI_NUMERICHOST | NI_NUMERICSERV) != 0)
		return err_set(e, ERR_INVALID,
			       "--node-address: it is no address");
	if (strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0)
		return err_set(
			e, ERR_INVALID,
			"other nodes cannot reach this one at %s; say where with --node-address",
			host);

	AUTO(freep)
	char *address = strchr(host, ':') != NULL
				? xasprintf("[%s]:%s", host, port)
				: xasprintf("%s:%s", host, port);
	f->self.address = arena_str(&f->arena, slice_str(address));
	return 0;
}

/* Keepers of this folder's time as a node would await a renewal for ever. */
static int end_last_term(int home, struct err *e)
{
	struct node_lease last;

	if (!node_lease_read(home, &last) || last.term[0] == '\0')
		return 0;
	last.term[0] = '\0';
	return node_lease_write(home, &last, e);
}

/* A server with no lease would take the nodes' sandboxes for its own. */
static int check_alone(struct db *db, void *arg, struct err *e)
{
	const struct server *s = arg;
	AUTO(arena_fini) struct arena a = {0};
	struct node_row *node = NULL;
	bool prepared = false;

	if (nodes_are_prepared(db, &prepared, e) < 0 ||
	    (prepared && node_row_list(db, &a, &node, e) < 0))
		return -1;
	if (node != NULL)
		return err_set(
			e, ERR_UNAVAILABLE,
			"this database is a fleet's; join it with --node-listen, or first `airlock node rm %s` and any others",
			node->name);
	if (!prepared)
		return 0;
	if (end_last_term(s->settings->home.fd, e) < 0)
		return -1;
	return holdings_clear(db, e);
}

int fleet_join(struct server *s, struct err *e)
{
	struct fleet *f = s->fleet;

	if (f == NULL)
		return s->settings->database != NULL
			       ? server_transact(s, true, check_alone, s, e)
			       : 0;
	if (trust_prepare(f, e) < 0 ||
	    listener_new_for_nodes(s, f->tls, &f->door, e) < 0 ||
	    choose_address(f, e) < 0 || pulse_start(f, e) < 0)
		return -1;
	steward_start(f);
	return 0;
}

void fleet_leave(struct server *s)
{
	if (s->fleet == NULL)
		return;
	s->fleet->leaving = true;
	pulse_hurry(s->fleet->pulse);
}

bool fleet_has_left(const struct server *s)
{
	return s->fleet == NULL || s->fleet->emptied;
}

void fleet_stop(struct server *s)
{
	if (s->fleet == NULL)
		return;
	listener_free(TAKE(s->fleet->door));
	steward_free(TAKE(s->fleet->steward));
	links_cut(s->fleet, NULL);
}

void fleet_free(struct server *s)
{
	struct fleet *f = TAKE(s->fleet);

	if (f == NULL)
		return;
	pulse_free(f->pulse, f->leaving && fleet_is_emptying(f));
	SSL_CTX_free(f->tls);
	arena_fini(&f->arena);
	free(f);
}

const char *fleet_node_name(const struct server *s)
{
	return s->fleet != NULL ? s->fleet->self.name : "local";
}

const char *fleet_complaint(const struct server *s)
{
	if (s->fleet == NULL)
		return NULL;
	if (s->fleet->leaving)
		return "the node is leaving";

	const struct node_lease lease = pulse_lease(s->fleet->pulse);
	return lease.term[0] == '\0' || lease.until_ms <= node_clock_ms()
		       ? "the node has no lease"
		       : NULL;
}

bool fleet_is_senior(const struct server *s)
{
	return s->fleet == NULL || s->fleet->senior;
}

void fleet_mark_id(const struct server *s, char id[static ID_SIZE])
{
	if (s->fleet != NULL)
		snprintf(id + strlen(id) - NODE_NUMBER_DIGITS,
			 NODE_NUMBER_DIGITS + 1, "%04hx",
			 (unsigned short)s->fleet->number);
}

int fleet_read_tenure(const struct server *s, struct db *db, const char *id,
		      struct arena *a, struct tenure *out, struct err *e)
{
	*out = (struct tenure){0};
	if (s->fleet == NULL)
		return 0;
	if (holding_get(db, id, a, &out->holding, e) < 0)
		return -1;

	const struct node_lease lease = pulse_lease(s->fleet->pulse);
	out->foreign = out->holding.term == NULL ||
		       strcmp(out->holding.term, lease.term) != 0;
	out->draining = fleet_is_emptying(s->fleet);
	return 0;
}

int fleet_keep_tenure(struct db *db, const struct tenure *t,
		      const struct sandbox_row *row, struct err *e)
{
	bool awake = row->has_keeper || row->aim <= SANDBOX_RUNNING;

	if (t->holding.term == NULL ||
	    (awake == t->holding.awake && !t->holding.lost))
		return 0;
	return holding_settle(db, row->id, awake, e);
}

int fleet_list_active(const struct server *s, struct db *db, struct arena *a,
		      struct sandbox_row **out, struct err *e)
{
	if (s->fleet == NULL)
		return sandbox_row_active(db, a, out, e);

	const struct node_lease lease = pulse_lease(s->fleet->pulse);
	return holdings_active(db, lease.term, a, out, e);
}

int fleet_list_due(const struct server *s, struct db *db, struct arena *a,
		   struct sandbox_row **out, struct err *e)
{
	if (s->fleet == NULL)
		return sandbox_row_due(db, now_ms(), a, out, e);

	const struct node_lease lease = pulse_lease(s->fleet->pulse);
	return holdings_due(db, lease.term, now_ms(), a, out, e);
}

int fleet_is_home(const struct server *s, struct db *db, const char *tenant,
		  bool *out, struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};
	struct node_row *home = NULL;

	if (s->fleet != NULL && node_row_home(db, tenant, &a, &home, e) < 0)
		return -1;
	*out = home == NULL || fleet_is_self(s->fleet, home);
	return 0;
}
