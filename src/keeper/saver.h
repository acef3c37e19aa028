/*
 * Carries out a resident's freezes and saves, and answers them on the control.
 * A save goes: stop the processes, capture, let them run, seal. A freeze waits
 * for a capture, but not for its sealing.
 */
#pragma once

#include "keeper/parts.h"

struct saver;

struct saver_ops {
	/* Before the request is answered. Must not free the saver. */
	void (*on_frozen)(void *owner, bool frozen);
	/* After either of these the sandbox must end. Both may free it. */
	void (*on_saved_to_end)(void *owner, const char *snapshot);
	void (*on_failed)(void *owner, const struct err *e);
};

/* Both must outlive it. */
MUST_CHECK struct saver *saver_new(const struct parts *parts,
				   const struct saver_ops *ops, void *owner);
/* Abandons a save, and removes its capture. NULL is harmless. */
void saver_free(struct saver *s);

/* As the control's on_freeze and on_save. Neither calls back. */
void saver_freeze(struct saver *s, bool frozen);
void saver_save(struct saver *s, const struct control_save *how);

/* As freezer_interrupt(). */
MUST_CHECK int saver_interrupt(const struct saver *s, bool still,
			       struct err *e);

/* Whether the guest should not be asked anything. */
bool saver_is_holding(const struct saver *s);
