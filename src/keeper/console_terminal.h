/*
 * The caller's terminal. When it is both standard input and output and we are
 * in the foreground, it is made raw and the guest's pty does everything.
 * Otherwise others are using it too, so it goes on editing lines and making
 * signals, and changes only as far as the command asks, as for a password.
 */
#pragma once

#include "keeper/console_port.h"
#include "wire/guest.h"

struct terminal {
	int fd;		/* or -1 if there is none */
	bool keyboard;	/* it is our standard input */
	bool raw;	/* the guest's pty does the editing */
	bool piped;	/* our output may go to a pager, which wants the keys */
	uint8_t wanted; /* enum guest_mode, unless raw */
	bool changed;
	struct termios saved; /* if changed */
};

/* Picks the terminal among the three ports, if any. Changes nothing yet. */
void terminal_init(struct terminal *t, const struct port ports[static 3]);

/* What the guest's pty starts with. */
void terminal_describe(const struct terminal *t, struct guest_terminal *out);
struct winsize terminal_size(const struct terminal *t);

/* Set the modes that we want, or put back those we found. Idempotent. */
void terminal_apply(struct terminal *t);
void terminal_restore(struct terminal *t);

/* Whether what is being typed is meant for us. */
bool terminal_is_ours(const struct terminal *t);
bool terminal_hung_up(const struct terminal *t);
/* The key that ends a file. */
uint8_t terminal_eof_key(const struct terminal *t);
