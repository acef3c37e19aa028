#include "command/prompt.h"

#include <poll.h>
#include <signal.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"

/* A pause this long ends a paste. */
#define PASTE_GAP_MS 100
#define BACKSPACE 0x08
#define DELETE 0x7f

static const int interruptions[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
static volatile sig_atomic_t interrupted_by;

struct prompt {
	struct termios saved;
	struct sigaction actions[ARRAY_LEN(interruptions)];
	sigset_t mask; /* the caller's, in force only while waiting */
};

static void on_signal(int signo)
{
	interrupted_by = signo;
}

static void hold_signals(struct prompt *p)
{
	struct sigaction note = {.sa_handler = on_signal};
	sigset_t held;

	interrupted_by = 0;
	sigemptyset(&held);
	for (size_t i = 0; i < ARRAY_LEN(interruptions); i++)
		sigaddset(&held, interruptions[i]);
	sigprocmask(SIG_BLOCK, &held, &p->mask);
	for (size_t i = 0; i < ARRAY_LEN(interruptions); i++)
		sigaction(interruptions[i], &note, &p->actions[i]);
}

/* Lets the signal that interrupted us, if one did, take its usual course. */
static void release_signals(const struct prompt *p)
{
	for (size_t i = 0; i < ARRAY_LEN(interruptions); i++)
		sigaction(interruptions[i], &p->actions[i], NULL);
	if (interrupted_by != 0)
		raise(interrupted_by);
	sigprocmask(SIG_SETMASK, &p->mask, NULL);
}

/* False at the end of input, on a signal, or once `patience` has passed. */
static bool read_key(const struct prompt *p, const struct timespec *patience,
		     uint8_t *key)
{
	struct pollfd input = {STDIN_FILENO, POLLIN};

	return ppoll(&input, 1, patience, &p->mask) > 0 &&
	       read(STDIN_FILENO, key, 1) == 1;
}

static bool is_line_end(uint8_t key)
{
	return key == '\n' || key == '\r';
}

static bool is_control(const struct prompt *p, int which, uint8_t key)
{
	return key != _POSIX_VDISABLE && key == p->saved.c_cc[which];
}

/* A whole UTF-8 character. */
static void erase(struct buf *line)
{
	bool more = true;

	while (more && buf_len(line) > 0) {
		uint8_t *last = &line->mem[--line->end];

		more = (*last & 0xc0) == 0x80;
		*last = 0;
	}
}

/* The kernel's own line editing would silently cut a line at 4095 bytes. */
static bool read_line(const struct prompt *p, struct buf *line)
{
	uint8_t key = 0;

	while (read_key(p, NULL, &key)) {
		if (is_line_end(key) || is_control(p, VEOF, key))
			return true;
		if (is_control(p, VKILL, key))
			buf_clear(line);
		else if (is_control(p, VERASE, key) || key == BACKSPACE ||
			 key == DELETE)
			erase(line);
		else
			buf_u8(line, key);
	}
	return false;
}

/*
 * Swallows the rest of a paste, and says whether it held more than line ends.
 */
static bool drain(const struct prompt *p)
{
	const struct timespec gap = {.tv_nsec = PASTE_GAP_MS * 1000000L};
	bool more = false;
	uint8_t key = 0;

	while (read_key(p, &gap, &key))
		more |= !is_line_end(key);
	return more;
}

static int converse(const struct prompt *p, const char *question,
		    struct buf *out, struct err *e)
{
	if (fd_write_all(STDERR_FILENO, slice_str(question), e) < 0)
		return err_wrap(e, "standard error");

	bool whole = read_line(p, out);
	bool several = whole && drain(p);
	if (fd_write_all(STDERR_FILENO, S("\n"), e) < 0)
		return err_wrap(e, "standard error");
	if (!whole)
		return err_set(e, ERR_FAILED, "the terminal has closed");
	if (several)
		return err_set(
			e, ERR_INVALID,
			"the prompt takes one line; give a longer value on standard input");
	if (out->bad)
		return err_set(e, ERR_LIMIT, "the line is too long");
	return 0;
}

static int ask(struct prompt *p, const char *question, struct buf *out,
	       struct err *e)
{
	if (tcgetattr(STDIN_FILENO, &p->saved) < 0)
		return err_sys(e, "read the terminal's settings");

	struct termios hidden = p->saved;
	hidden.c_lflag &= ~(tcflag_t)(ECHO | ECHONL | ICANON);
	hidden.c_cc[VMIN] = 1;
	hidden.c_cc[VTIME] = 0;
	if (tcsetattr(STDIN_FILENO, TCSAFLUSH, &hidden) < 0)
		return err_sys(e, "turn off the terminal's echo");

	int result = converse(p, question, out, e);
	tcsetattr(STDIN_FILENO, TCSAFLUSH, &p->saved);
	return result;
}

int prompt_hidden(const char *question, struct buf *out, struct err *e)
{
	struct prompt p;
	int result = 0;

	/* A process that survives its signal, such as Ctrl-Z, starts over. */
	do {
		buf_clear(out);
		hold_signals(&p);
		result = ask(&p, question, out, e);
		release_signals(&p);
	} while (interrupted_by != 0);
	return result;
}
