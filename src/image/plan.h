/*
 * A build that the E2B API has asked for, as the server hands it to
 * airlock-builder, and what the builder leaves in the build's folder. The
 * plan's texts are the tenant's, and distrusted.
 */
#pragma once

#include "image/manifest.h"

/* airlock-builder's one argument. Its standard input is the plan. */
#define PLAN_ARGUMENT "--plan"
#define PLAN_SPEC_FD 3	  /* for the steps' sandboxes: see sandbox/spec.h */
#define PLAN_FOLDER_FD 4  /* the build's */
#define PLAN_LOG_FD 5	  /* locked, for as long as the build lasts */
#define PLAN_UPLOADS_FD 6 /* the tenant's archives, by their names */

/* Each line of the log is a time in milliseconds, a space and a text. */
#define PLAN_LOG_MAX (4 * MIB)
/* One line: "ready DIGEST", or "error STEP TEXT". STEP may be a word. */
#define PLAN_OUTCOME "outcome"

#define PLAN_MAX (4 * MIB)
#define PLAN_STEPS_MAX 200

enum plan_kind {
	PLAN_COPY,    /* SOURCE TARGET [OWNER [MODE]] */
	PLAN_ENV,     /* NAME VALUE... */
	PLAN_RUN,     /* COMMAND [USER] */
	PLAN_USER,    /* NAME */
	PLAN_WORKDIR, /* PATH */
	PLAN_KINDS,
};

/* As E2B spells them, up to a NULL. */
extern const char *const plan_kind_names[PLAN_KINDS + 1];

struct plan_words {
	const char **items;
	size_t n;
};

struct plan_step {
	enum plan_kind kind;
	struct plan_words args;
	const char *upload; /* for PLAN_COPY */
	bool force; /* neither it nor a later one comes from the cache */
};

/* A text that is not given is NULL. */
struct plan {
	const char *pin;	 /* the builder removes it at the end */
	struct plan_words names; /* each NAME:TAG */
	const char *from;	 /* a template's digest, or else an image */
	bool is_image;		 /* its user and folder are not to be kept */
	const char *login_user;
	struct slice login_password; /* borrowed */
	struct service_terms service;
	struct plan_step steps[PLAN_STEPS_MAX];
	size_t nsteps;
};

/* 1 to 64 lower-case hexadecimal digits. */
bool plan_is_upload_name(const char *name);
MUST_CHECK int plan_check_step(const struct plan_step *step, struct err *e);

void plan_encode(const struct plan *p, struct buf *out);
/* Checks every step. The texts go into the arena. */
MUST_CHECK int plan_decode(struct slice bytes, struct arena *a,
			   struct plan *out, struct err *e);
