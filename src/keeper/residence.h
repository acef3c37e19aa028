/* What a resident keeper has in place of a console, once it has a sandbox. */
#pragma once

#include "keeper/saver.h"

struct residence;

struct residence_ops {
	/* A signal asks the keeper to end. */
	void (*on_stop)(void *owner, const char *cause);
	struct saver_ops saver;
};

/*
 * Copies parts, and adds the jobs, which by default run in cwd; that may be
 * NULL. What the arguments point to must outlive it.
 */
MUST_CHECK struct residence *residence_new(const struct parts *parts,
					   const char *cwd,
					   const struct residence_ops *ops,
					   void *owner);
/* After control_close(), and just before link_free(). NULL is harmless. */
void residence_free(struct residence *r);

const struct parts *residence_parts(const struct residence *r);

/* Lets a resumed sandbox's processes run, and has the control serve. */
void residence_open(struct residence *r);

/* As freezer_interrupt(). */
MUST_CHECK int residence_interrupt(const struct residence *r, bool still,
				   struct err *e);

/* Whether its processes stand still, or are being made to. */
bool residence_is_holding(const struct residence *r);

/* The control's requests. The first is not answered if the guest is not. */
void residence_measure(struct residence *r);
void residence_freeze(struct residence *r, bool frozen);
void residence_save(struct residence *r, const struct control_save *how);
