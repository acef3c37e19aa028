#include "keeper/console_terminal.h"

#include <errno.h>
#include <unistd.h>

/* Job control does not apply to a terminal other than our controlling one. */
static bool in_foreground(const struct terminal *t)
{
	pid_t group = tcgetpgrp(t->fd);

	return group <= 0 || group == getpgrp();
}

void terminal_init(struct terminal *t, const struct port ports[static 3])
{
	static const int preferred[] = {STDOUT_FILENO, STDERR_FILENO,
					STDIN_FILENO};
	const struct port *in = &ports[STDIN_FILENO];
	const struct port *out = &ports[STDOUT_FILENO];

	*t = (struct terminal){.fd = -1, .wanted = MODES_USUAL};
	t->keyboard = in->kind == PORT_TERMINAL;
	for (size_t i = 0; i < ARRAY_LEN(preferred) && t->fd < 0; i++) {
		const struct port *p = &ports[preferred[i]];

		if (t->keyboard ? port_same(p, in) : p->kind == PORT_TERMINAL)
			t->fd = p->fd;
	}
	t->raw = t->keyboard && t->fd == out->fd && in_foreground(t);
	t->piped = out->kind == PORT_PIPE;
}

struct winsize terminal_size(const struct terminal *t)
{
	struct winsize size = {0};

	ioctl(t->fd, TIOCGWINSZ, &size);
	return size;
}

void terminal_describe(const struct terminal *t, struct guest_terminal *out)
{
	*out = (struct guest_terminal){.size = terminal_size(t)};
	tcgetattr(t->fd, &out->modes);
	if (t->raw)
		return;
	/* What we found may be the passing modes of a shell or a pager. */
	guest_modes_apply(&out->modes, MODES_USUAL);
	out->modes.c_lflag |= EXTPROC;
	out->modes.c_oflag &= ~(tcflag_t)OPOST;
}

void terminal_apply(struct terminal *t)
{
	if (!t->raw && t->wanted == MODES_USUAL) {
		terminal_restore(t);
		return;
	}
	if (!t->keyboard || !in_foreground(t))
		return;
	if (!t->changed && tcgetattr(t->fd, &t->saved) < 0)
		return;

	struct termios modes = t->saved;
	if (t->raw) {
		cfmakeraw(&modes);
		modes.c_cflag = t->saved.c_cflag; /* a serial line's framing */
	} else {
		guest_modes_apply(&modes, t->wanted);
	}
	t->changed = true;
	tcsetattr(t->fd, TCSANOW, &modes);
}

void terminal_restore(struct terminal *t)
{
	/* In the background, the modes are another job's by now. */
	if (t->changed && in_foreground(t))
		tcsetattr(t->fd, TCSANOW, &t->saved);
	t->changed = false;
}

bool terminal_is_ours(const struct terminal *t)
{
	struct termios now;

	if (!in_foreground(t))
		return false;
	if (t->changed || !t->piped || tcgetattr(t->fd, &now) < 0)
		return true;
	return (now.c_lflag & ICANON) != 0;
}

bool terminal_hung_up(const struct terminal *t)
{
	struct termios now;

	return t->fd >= 0 && tcgetattr(t->fd, &now) < 0 && errno == EIO;
}

uint8_t terminal_eof_key(const struct terminal *t)
{
	struct termios now;

	return tcgetattr(t->fd, &now) == 0 ? now.c_cc[VEOF] : CEOF;
}
