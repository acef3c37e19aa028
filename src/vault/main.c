/*
 * airlock-vault HOME: holds the keys of one state folder. sandbox/vault_dial.c
 * starts it, detached, with its listening socket. It logs only its own crash:
 * every other error goes to the client that met it.
 */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/jail.h"
#include "base/log.h"
#include "crypto/crypto.h"
#include "vault/vault.h"
#include "wire/vault.h"

#define ACCEPT_PAUSE_MS 50

struct daemon {
	struct vault vault;
	struct launcher launcher;
	struct peers *peers; /* or NULL */
	struct watch listener;
	struct timer pause;
	struct sigwatch terminate;
};

static void on_pause_over(struct timer *t)
{
	watch_set(&CONTAINER_OF(t, struct daemon, pause)->listener, WATCH_READ);
}

static void on_connection(struct watch *w, UNUSED int events)
{
	struct daemon *d = CONTAINER_OF(w, struct daemon, listener);
	int fd = accept4(VAULT_FD_LISTENER, NULL, NULL, SOCK_CLOEXEC);

	if (fd >= 0) {
		vault_accept(&d->vault, fd);
	} else if (errno != EAGAIN && errno != EINTR) {
		/*
		 * Out of descriptors: the client stays queued, so do not spin.
		 */
		watch_stop(w);
		timer_start(&d->pause, ACCEPT_PAUSE_MS);
	}
}

static void on_terminate(struct sigwatch *s, UNUSED int signo)
{
	vault_leave(&CONTAINER_OF(s, struct daemon, terminate)->vault);
}

/* We cannot start another, but our successor can. */
static void on_launcher_lost(struct launcher *l)
{
	vault_leave(&CONTAINER_OF(l, struct daemon, launcher)->vault);
}

/* Limits come from whoever happened to start us; we serve everyone after. */
static void raise_limit(__rlimit_resource_t resource)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(resource, &limit);
	}
}

static int harden(struct daemon *d, const char *home, struct err *e)
{
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ||
	    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0)
		return err_sys(e, "protect the vault's memory");
	if (launcher_fork(&d->launcher, e) < 0 ||
	    peers_start(home, &d->peers, e) < 0)
		return -1;
	umask(077);
	signal(SIGXFSZ, SIG_IGN); /* an error to report, like a full disk */
	raise_limit(RLIMIT_NOFILE);
	raise_limit(RLIMIT_MEMLOCK);
	return jail_enter_daemon(e);
}

int main(int argc, char **argv)
{
	struct daemon d = {0};
	struct err e;

	/*
	 * Listening again makes us the peer that clients see, not our starter.
	 */
	if (argc != 2 || argv[1][0] != '/' ||
	    listen(VAULT_FD_LISTENER, SOMAXCONN) < 0) {
		log_say("airlock starts the vault itself; see airlock secret");
		return 2;
	}
	if (harden(&d, argv[1], &e) < 0 ||
	    fd_nonblock(VAULT_FD_LISTENER, &e) < 0) {
		log_say("%s", e.text);
		return 1;
	}
	crypto_init();

	struct loop *loop = loop_new();
	vault_init(&d.vault, loop, argv[1], &d.launcher);
	if (d.peers != NULL)
		vault_join(&d.vault, d.peers);
	launcher_attach(&d.launcher, loop, on_launcher_lost);
	timer_init(&d.pause, loop, on_pause_over);
	watch_init(&d.listener, loop, VAULT_FD_LISTENER, on_connection);
	watch_set(&d.listener, WATCH_READ);
	sigwatch_start(&d.terminate, loop, SIGTERM, on_terminate);
	loop_run(loop);
	sigwatch_stop(&d.terminate);

	/*
	 * The listener outlives the lock, so no successor finds the lock held.
	 * Whoever connects meanwhile is never welcomed, and so tries again.
	 */
	vault_fini(&d.vault);
	peers_free(d.peers);
	launcher_fini(&d.launcher);
	loop_free(loop);
	return 0;
}
