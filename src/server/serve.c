/* airlock serve: from its options to the end of its drain. */
#include <malloc.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "command/settings_options.h"
#include "sandbox/vault.h"
#include "server/commands.h"
#include "server/database.h"
#include "server/dispatch.h"
#include "server/e2b/header_values.h"
#include "server/fleet/fleet.h"
#include "server/listener.h"
#include "server/log.h"
#include "server/placement.h"
#include "server/pool.h"
#include "server/sandboxes.h"
#include "server/upkeep.h"
#include "server/volumes/sweeper.h"

#define WORKERS 4
#define DRAIN_MS 30000
#define DRAIN_CHECK_MS 10
#define LAST_BYTES_MS 2000 /* for callers to take the last answers */

static const struct cli_option options[] = {
	{"listen", "HOST:PORT",
	 "Where to serve (default: 127.0.0.1:8080); port 0 picks one"},
	{"tls-cert", "FILE",
	 "Serve HTTPS with this certificate and chain, in PEM"},
	{"tls-key", "FILE", "Its key"},
	{"server-name", "NAME",
	 "Answer only to these names, to localhost and to addresses",
	 .repeatable = true},
	{"template", "NAME", "For a request that names none (default: host)"},
	{"template-alias", "NAME=TEMPLATE",
	 "Lend every tenant a template of yours under this name",
	 .repeatable = true},
	{"runtime-alias", "NAME=RUNTIME",
	 "Take this name for that runtime, as in fc=qemu", .repeatable = true},
	{"warm-pool", "TEMPLATE=COUNT[:TENANT]",
	 "Keep so many sandboxes prepared, of the default runtime and sizes",
	 .repeatable = true},
	{"min-runtime", "NAME",
	 "Refuse a weaker boundary: qemu or firecracker admits only microVMs"},
	{"node-listen", "HOST:PORT",
	 "Be a node of the database's fleet, and serve the other nodes here"},
	{"node-address", "HOST:PORT",
	 "Where they reach that (default: as it is bound)"},
	{"node-name", "NAME", "Unique in the fleet (default: the host's name)"},
	{"node-lease", "DURATION",
	 "How long sandboxes run on without word from the database (default: 30s)"},
	{"node-drain", "DURATION",
	 "On a signal, first take up to this long to move sandboxes away"},
	{"node-sandboxes", "N", "The most to place here (default: 1000)"},
	{"node-memory", "SIZE",
	 "For their memory limits, in all (default: the machine's)"},
	OPTIONS_RUNTIME,
	OPTIONS_LIMITS,
	OPTIONS_NETWORK,
	{"no-auth", NULL,
	 "Ask for no key, so that any program on this machine may call; only on loopback"},
	{0},
};

struct life {
	struct server server;
	const struct part *parts[8]; /* those that have started, up to a NULL */
	struct listener *listener;
	struct upkeep *upkeep;
	struct sigwatch terminate, interrupt;
	struct timer check;
	int64_t empty_by, leave_by;
};

static int report_health(struct call *c)
{
	const char *complaint = fleet_complaint(c->server);

	if (complaint != NULL)
		return call_fail(c, API_UNAVAILABLE, "%s", complaint);
	return call_answer(c, 200,
			   json_pack("{ss ss}", "status", "ok", "version",
				     AIRLOCK_VERSION));
}

const struct route meta_routes[] = {
	{"GET", "/healthz", ACCESS_PUBLIC, .slow = report_health},
	{0},
};

/* A second signal ends the wait. */
static void drain(struct life *l)
{
	l->leave_by = l->server.draining ? 0 : now_ms() + DRAIN_MS;
	l->server.draining = true;
	server_log("info", "draining", NULL);
	dispatch_drain(&l->server);
	timer_start(&l->check, DRAIN_CHECK_MS);
}

static void on_check(struct timer *t)
{
	struct life *l = CONTAINER_OF(t, struct life, check);
	const struct server *s = &l->server;

	if (!s->draining && (now_ms() >= l->empty_by || fleet_has_left(s)))
		drain(l);
	else if (s->draining && (now_ms() >= l->leave_by ||
				 (LIST_EMPTY(&s->calls) && !sandboxes_busy(s))))
		loop_stop(s->loop);
	else
		timer_start(t, DRAIN_CHECK_MS);
}

/* A node serves on while it moves its sandboxes away, or until the next. */
static void leave(struct life *l)
{
	uint64_t patience_ms =
		l->server.fleet != NULL ? l->server.settings->node_drain_ms : 0;

	fleet_leave(&l->server);
	if (patience_ms == 0 || l->empty_by != 0) {
		drain(l);
		return;
	}
	l->empty_by = now_ms() + (int64_t)patience_ms;
	server_log("info", "node_leaving", NULL);
	timer_start(&l->check, DRAIN_CHECK_MS);
}

static void on_signal(struct sigwatch *s, int signo)
{
	leave(signo == SIGINT ? CONTAINER_OF(s, struct life, interrupt)
			      : CONTAINER_OF(s, struct life, terminate));
}

static int start_parts(struct life *l, struct err *e)
{
	const struct part *const all[] = {&admin_part,	 &data_part,
					  &tasks_part,	 &header_values_part,
					  &volumes_part, &pool_part};
	size_t started = 0;

	for (size_t i = 0; i < ARRAY_LEN(all); i++) {

		if (all[i]->start != NULL && all[i]->start(&l->server, e) < 0)
			return -1;
		l->parts[started++] = all[i];
	}
	return 0;
}

/* Without the fleet's key, a node would take sandboxes that it cannot save. */
static int check_master_key(const struct server *s, struct err *e)
{
	const struct vault_access access = {s->settings->home.path,
					    s->settings->master_key_file,
					    VAULT_TENANT_DEFAULT};

	return s->fleet != NULL
		       ? vault_wait(&access, VAULT_LIST, S(""), NULL, e)
		       : 0;
}

static int start(struct life *l, struct err *e)
{
	struct server *s = &l->server;

	if (database_open(s->settings, &s->database, e) < 0 ||
	    check_master_key(s, e) < 0 ||
	    listener_new(s, &l->listener, e) < 0 || fleet_join(s, e) < 0 ||
	    start_parts(l, e) < 0 ||
	    upkeep_start(s, l->parts, &l->upkeep, e) < 0)
		return -1;
	placement_warn(s->settings);
	timer_init(&l->check, s->loop, on_check);
	sigwatch_start(&l->terminate, s->loop, SIGTERM, on_signal);
	sigwatch_start(&l->interrupt, s->loop, SIGINT, on_signal);
	server_log("info", "listening",
		   json_pack("{ss ss}", "url", listener_url(l->listener),
			     "version", AIRLOCK_VERSION));
	return 0;
}

/* Lets the workers and the loop hand each other what is left. */
static void settle(struct server *s)
{
	do {
		workers_finish(s->workers);
		loop_poll(s->loop);
	} while (!workers_idle(s->workers) || dispatch_end_one(s));
}

static void stop(struct life *l)
{
	struct server *s = &l->server;

	listener_free(l->listener);
	fleet_stop(s);
	upkeep_free(l->upkeep);
	settle(s);
	for (const struct part *const *p = l->parts; *p != NULL; p++)
		if ((*p)->stop != NULL)
			(*p)->stop(s);
	for (int64_t last = now_ms() + LAST_BYTES_MS;
	     !conn_end_closing(now_ms() > last); loop_poll(s->loop))
		usleep(DRAIN_CHECK_MS * 1000);
	settle(s);
	sandboxes_leave(s);
	workers_free(s->workers);
	fleet_free(s);
	database_close(s->database);
}

static int live(struct life *l, struct err *e)
{
	struct server *s = &l->server;

	if (workers_new(s->loop, WORKERS, &s->workers, e) < 0)
		return -1;
	int result = start(l, e);
	if (result == 0)
		loop_run(s->loop);
	stop(l);
	sigwatch_stop(&l->terminate);
	sigwatch_stop(&l->interrupt);
	return result;
}

static int prepare_process(struct err *e)
{
	struct rlimit files;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	/*
	 * Not crypto_init(): the operator's certificate may need any algorithm.
	 */
	REQUIRE(OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL) == 1);
	json_object_seed(0);
	/* Else the database's cache would drift among the workers' heaps. */
	mallopt(M_ARENA_MAX, 1);
	/* Keys and secrets pass through its memory. */
	if (prctl(PR_SET_DUMPABLE, 0L) < 0 ||
	    getrlimit(RLIMIT_NOFILE, &files) < 0 ||
	    setrlimit(RLIMIT_NOFILE,
		      &(struct rlimit){files.rlim_max, files.rlim_max}) < 0)
		return err_sys(e, "set up the process");
	return 0;
}

static int serve(const struct cli_args *args, struct err *e)
{
	AUTO(spec_fini) struct spec usual = {0};
	struct life l = {.server.settings = &usual.settings,
			 .server.open_to_all = cli_flag(args, "no-auth")};

	spec_init(&usual);
	if (settings_from_options(args, &usual.settings, e) < 0 ||
	    spec_load_roots(&usual, e) < 0 ||
	    placement_prepare(&l.server, e) < 0 ||
	    fleet_prepare(&l.server, e) < 0 || prepare_process(e) < 0 ||
	    server_log_start(e) < 0) {
		fleet_free(&l.server);
		return -1;
	}
	l.server.upstream_roots = usual.upstream_roots;
	l.server.loop = loop_new();
	int result = live(&l, e);
	loop_free(l.server.loop);
	server_log_stop();
	return result;
}

const struct cli_command serve_command = {
	.name = "serve",
	.summary = "Serve the HTTP API",
	.details =
		"Callers need a key from `airlock key create NAME`. Sandboxes outlive the server,\n"
		"and the next one adopts them. The log goes to standard error, as JSON.\n"
		"\n"
		"The runtime and limits are defaults, for requests that name none. Every option\n"
		"but --no-auth may also be set by a variable (AIRLOCK_LISTEN) or in\n"
		"$AIRLOCK_HOME/config.yaml (listen).",
	.options = options,
	.run = serve,
};
