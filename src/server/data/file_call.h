/*
 * A request that one of the guest's file services carries out. What the guest
 * says is passed on as it comes, so no answer is ever held whole.
 */
#pragma once

#include "server/data/service.h"

/* A file of a write. */
struct file_part {
	const char *path;
	uint8_t flags; /* a set of enum write_flag */
	uint16_t mode;
	struct slice base64; /* its content, unless the body is */
};

struct file_call;

/* How the guest's records become an answer. */
struct file_answer {
	/* Optional. Fails for a record that makes no sense. */
	int (*on_record)(struct file_call *f, struct record *r);
	/* Sets or completes the answer. Fails if something is missing. */
	int (*on_done)(struct file_call *f);
	/* It changes files, so it runs to its end though the caller leave. */
	bool persists;
	/* Optional: in place of service_refuse(). */
	void (*refuse)(struct call *c, const struct service_failure *f);
};

extern const struct file_answer answer_ok, answer_entry, answer_entries,
	answer_content, answer_bytes_written, answer_files_written,
	answer_monitoring, answer_changes;

/* In the call's arena, and in c->state. */
struct file_call {
	struct call *call;
	const struct file_answer *answer;
	const char *user;
	struct strings argv;
	struct file_part *parts;
	size_t nparts;
	uint64_t size_max; /* of content that may be read */

	struct service *service;
	size_t parts_begun;
	struct slice unsent; /* of the last of those, still encoded */
	bool all_sent;
	uint64_t bytes_sent;

	bool begun;    /* the answer's head has been sent */
	size_t count;  /* of the records that it has taken */
	uint64_t left; /* of the content */
};

/* In work(): sets c->state. The second adds an argument. */
struct file_call *file_call_new(struct call *c, const char *service,
				const struct file_answer *answer);
void file_call_add(struct file_call *f, const char *text);

/* A route's then(). */
void file_call_start(struct call *c);

/* For answers: adds to one that is streamed. */
void file_call_write(struct file_call *f, struct slice bytes);
/* An on_done() for one that has been set whole. */
MUST_CHECK int file_call_has_answer(struct file_call *f);
