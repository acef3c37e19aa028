/*
 * Each sandbox's folder in the state folder: live/ID while its keeper holds the
 * lock on it, then ended/ID. Starting a sandbox looks only at live ones, so it
 * gets no slower as runs pile up. Names to look up come from the operator.
 */
#pragma once

#include "base/err.h"

#define SANDBOX_ID_LEN 16 /* lower-case hexadecimal digits */
#define FOLDER_KEEP 500	  /* ended sandboxes of each tenant */
#define FOLDER_CONTROL "control.sock"
#define FOLDER_CAPTURE "capture" /* a snapshot in the plain, for a moment */
/* Once a sandbox has ended, only these and its marks are kept. */
#define FOLDER_KEPT_PREFIX "audit"
#define FOLDER_LOG "keeper.log" /* a resident's standard error */
#define FOLDER_END "end"	/* a resident's last status */

struct folder {
	char id[SANDBOX_ID_LEN + 1];
	int fd; /* or -1; stays good when the folder moves */
};

/*
 * Makes the folder of a new sandbox, which becomes "latest". The sandbox is
 * live for as long as out->fd, or a copy of it, is open.
 */
MUST_CHECK int folder_create(int home, struct folder *out, struct err *e);

/*
 * The same for an id of the caller's choice, which does not become "latest".
 * If that incarnation or a later one has been started, out->fd is -1. An
 * earlier one's folder is brought back; until it has been retired,
 * ERR_UNAVAILABLE.
 */
MUST_CHECK int folder_create_as(int home, const char *id, uint32_t incarnation,
				struct folder *out, struct err *e);

/* The last start of a resident keeper in a folder. */
struct folder_start {
	uint32_t incarnation;
	bool before_reboot; /* the host has been booted again since */
};

/* The keeper and its starter both do this, since either may be killed first. */
MUST_CHECK int folder_note_start(const struct folder *f, uint32_t incarnation,
				 struct err *e);
/* False if there has been none. */
MUST_CHECK bool folder_last_start(int folder, struct folder_start *out);

/* Returns a new, empty FOLDER_CAPTURE in a sandbox's folder. */
MUST_CHECK int folder_make_capture(int folder, struct err *e);

bool folder_is_id(const char *name);
/* A random id. */
MUST_CHECK int folder_new_id(char id[static SANDBOX_ID_LEN + 1], struct err *e);
/* The last 16 digits of an API id, sbx_UUID. False if name is not one. */
MUST_CHECK bool folder_id_of(const char *name,
			     char id[static SANDBOX_ID_LEN + 1]);

/* Moves a folder that we hold to the ended ones, and closes it. */
void folder_retire(int home, struct folder *f);

/* Whether the word is an id, an API id or "latest". */
bool folder_is_reserved(const char *word);
/*
 * Opens by any of those, by a kept sandbox's name or by a unique prefix,
 * whether live or ended.
 */
MUST_CHECK int folder_find(int home, const char *name, struct folder *out,
			   struct err *e);
void folder_close(struct folder *f);

/* Whether its keeper lives. */
bool folder_is_held(const struct folder *f);
/*
 * Connects to a keeper's control socket without waiting. ERR_UNAVAILABLE if the
 * sandbox is not running, and ERR_LIMIT if too many others wait already.
 */
MUST_CHECK int folder_connect(int home, const char *id, struct err *e);

/* Calls visit for each sandbox whose keeper lives, in no order. */
void folder_each_running(int home,
			 void (*visit)(void *arg, const struct folder *f),
			 void *arg);

/*
 * Retires each live folder whose keeper has died, after clean_up has undone
 * what it records. If that returns false, a later sweep tries again.
 */
void folder_sweep(int home, bool (*clean_up)(const struct folder *dead));
void folder_sweep_one(int home, const char *id,
		      bool (*clean_up)(const struct folder *dead));

/* Marks a new folder as a tenant's, unless that is NULL, and may pin it. */
MUST_CHECK int folder_mark(const struct folder *f, const char *tenant,
			   bool pinned, struct err *e);
/* Takes a name as folder_find() does. Harmless if there is no such pin. */
void folder_unpin(int home, const char *name);

/*
 * Of the ended folders that are not pinned, deletes all but each tenant's
 * newest; those with no tenant count as one more. Retiring does so now and
 * then.
 */
void folder_prune(int home, size_t keep);
