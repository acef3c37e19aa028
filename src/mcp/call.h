/*
 * One call of a tool: its arguments, which a model wrote, and its answer, which
 * may quote the sandbox. Whatever goes wrong is an answer that the model reads.
 */
#pragma once

#include "mcp/box.h"
#include "wire/service.h"

struct call;

struct tool {
	const char *name;
	const char *const *arguments; /* ends with NULL */
	/* Unless it fails, it must lead to call_answer() or call_fail(). */
	int (*start)(struct call *c, struct err *e);
	bool is_seen_through; /* even if the client cancels it */
	bool starts_afresh;   /* so it needs no running sandbox */
};

extern const struct tool tool_run_command, tool_read_file, tool_write_file,
	tool_list_directory, tool_checkpoint, tool_rollback;

struct call {
	TAILQ_ENTRY(call) link;
	const struct tool *tool;
	struct box *box;
	struct slice id, arguments; /* JSON */
	bool cancelled;

	/* The tool's. All are released with the call. */
	struct arena arena;
	void *state;
	struct resident_call *remote;
	struct record_reader records;
	struct timer deadline;

	struct buf result; /* its members, once it has ended */
	struct deferred end;
	void (*on_end)(struct call *c);
	void *owner;
};

/* Copies id and arguments. */
MUST_CHECK struct call *call_new(const struct tool *tool, struct box *box,
				 struct slice id, struct slice arguments);
/* on_end runs once, from the loop, and may free the call. */
void call_start(struct call *c, void (*on_end)(struct call *c), void *owner);
/* Of one that has started. on_end still follows. */
void call_cancel(struct call *c);
/* NULL is harmless. */
void call_free(struct call *c);

/* Each leaves *out alone if the argument is absent. Copies live in the arena.
 */
MUST_CHECK int call_bytes(struct call *c, const char *name, struct slice *out,
			  struct err *e);
/* The same for one that is not empty, and holds no NUL. */
MUST_CHECK int call_text(struct call *c, const char *name, size_t max,
			 const char **out, struct err *e);
MUST_CHECK int call_number(const struct call *c, const char *name, uint64_t min,
			   uint64_t max, uint64_t *out, struct err *e);
MUST_CHECK int call_flag(const struct call *c, const char *name, bool *out,
			 struct err *e);
MUST_CHECK int call_require(const struct call *c, const char *name,
			    struct err *e);

/* A buffer in the arena. */
struct buf call_room(struct call *c, size_t size);

/* The first of these ends the call. `note` may be empty. */
void call_answer(struct call *c, struct slice text, struct slice note);
/* The object is JSON already, and is also given as text. */
void call_answer_object(struct call *c, struct slice object);
void call_fail(struct call *c, const char *why);
/* For an error from the keeper. */
void call_fail_remote(struct call *c, const struct err *e);
