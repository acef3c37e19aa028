#include "vault/launcher.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "wire/channel.h"
#include "wire/provider.h"
#include "wire/vault.h"

#define FRAME_START 1 /* descriptor: the provider's socket */
#define LIFE_MAX_MS (2 * (uint64_t)PROVIDER_MS)

/* In the launcher. */

struct provider {
	struct child child;
	struct watch exit;
	struct timer deadline;
};

static void on_exited(struct watch *w, UNUSED int events)
{
	struct provider *p = CONTAINER_OF(w, struct provider, exit);

	watch_stop(w);
	timer_stop(&p->deadline);
	child_reap(&p->child);
	free(p);
}

static void on_deadline(struct timer *t)
{
	child_kill(&CONTAINER_OF(t, struct provider, deadline)->child);
}

static int on_start(void *owner, struct frame *f, struct err *e)
{
	const char *const argv[] = {PROVIDER_PROGRAM, NULL};
	const int fds[] = {[PROVIDER_FD] = f->fd, SPAWN_NULL, STDERR_FILENO};
	struct child child;

	if (spawn(argv, fds, ARRAY_LEN(fds), &child, e) < 0) {
		log_say("%s", e->text);
		return 0;
	}

	struct provider *p = NEW(struct provider);
	p->child = child;
	watch_init(&p->exit, owner, child.pidfd, on_exited);
	watch_set(&p->exit, WATCH_READ);
	timer_init(&p->deadline, owner, on_deadline);
	timer_start(&p->deadline, LIFE_MAX_MS);
	return 0;
}

static void on_vault_gone(void *owner, UNUSED const struct err *e)
{
	loop_stop(owner);
}

static void serve(int fd)
{
	static const struct frame_rule rules[] = {
		{FRAME_START, true, on_start}};
	static const struct channel_ops ops = {
		.rules = rules,
		.nrules = ARRAY_LEN(rules),
		.on_close = on_vault_gone,
	};
	struct loop *loop = loop_new();
	struct channel *vault = channel_new(loop, fd, &ops, loop);

	loop_run(loop);
	channel_free(vault);
}

/* In the vault. */

int launcher_fork(struct launcher *l, struct err *e)
{
	char name[16] = "";
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_sys(e, "make the launcher's channel");
	/* Named from birth, so that there never seem to be two vaults. */
	prctl(PR_GET_NAME, name);
	prctl(PR_SET_NAME, "airlock-launch");
	*l = (struct launcher){.pid = fork(), .fd = ends[0]};
	if (l->pid == 0) {
		close(VAULT_FD_LISTENER);
		close(ends[0]);
		serve(ends[1]);
		_exit(0);
	}
	if (l->pid < 0) {
		err_fill_sys(e, "start the launcher");
		closep(&l->fd);
	}
	prctl(PR_SET_NAME, name);
	close(ends[1]);
	return l->pid < 0 ? -1 : 0;
}

static void on_launcher_gone(void *owner, UNUSED const struct err *e)
{
	struct launcher *l = owner;

	channel_free(TAKE(l->channel));
	l->on_lost(l);
}

void launcher_attach(struct launcher *l, struct loop *loop,
		     void (*on_lost)(struct launcher *l))
{
	static const struct channel_ops ops = {.max_queue = 64 * KIB,
					       .on_close = on_launcher_gone};

	l->channel = channel_new(loop, TAKE_FD(l->fd), &ops, l);
	l->on_lost = on_lost;
}

void launcher_fini(struct launcher *l)
{
	channel_free(TAKE(l->channel));
	while (waitpid(l->pid, NULL, 0) < 0 && errno == EINTR)
		;
}

int launcher_start(struct launcher *l, struct err *e)
{
	int ends[2];

	if (l->channel == NULL)
		return err_set(e, ERR_UNAVAILABLE, "the vault is restarting");
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_sys(e, "make a provider's channel");
	channel_send_fd(l->channel, FRAME_START, S(""), ends[1]);
	return ends[0];
}
