/*
 * What a keeper and its guest say to each other, in every runtime: frames on
 * one byte stream, with no descriptors. The keeper believes nothing that it
 * hears. Fields are those of base/reader.h; a "list" is a be32 count and that
 * many str32.
 *
 * A snapshot preserves an old guest, so each side opens with a HELLO whose form
 * never changes, and stream positions are offsets from the start, not amounts.
 *
 * A machine is captured between QUIET and RESUME, when no byte is in flight:
 *
 *   QUIESCE, QUIET, (capture), RESUME, RESUMED, (BIND, RENEW, TRUST), THAW
 *
 * The capture's source and every copy of it go on from RESUME, with no HELLO.
 * The keeper need not wait for RESUMED before it sends the rest.
 */
#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include "base/buf.h"
#include "base/reader.h"

#define GUEST_VERSION 2

#define GUEST_SERVICE_EXPORT "export"

/*
 * Services that keep the files of a namespace sandbox. They take no arguments,
 * ignore the user, and exit with 0 or say why not on standard error. The
 * archive is opaque to the host, and has a version of its own.
 *
 * SAVE writes it to standard output. The processes that run when it starts are
 * stopped until it ends, or for longer under PAUSE. RESTORE reads it from
 * standard input, in a new sandbox on the same template, before any command. A
 * TRUST or TRUST_LATER that follows takes effect when it ends. With a folder as
 * their argument, they work on all that it holds instead, and at any time.
 */
#define GUEST_SERVICE_SAVE "save-files"
#define GUEST_SERVICE_RESTORE "restore-files"

/*
 * In a microVM, with TARGET ID UID:GID rw|ro: unpacks an archive, and mounts an
 * overlay on it. What is written goes to GUEST_VIEWS/ID/GUEST_VIEW_UPPER on the
 * disk.
 */
#define GUEST_SERVICE_VIEW "make-view"
#define GUEST_VIEWS "views"
#define GUEST_VIEW_UPPER "upper"

/* Commands among LINK_FILES go here, at the end of PATH. */
#define GUEST_TOOLS "/etc/airlock/bin"

#define GUEST_SEED_LEN 32

#define GUEST_PROCESSES_MAX 256	   /* at one time */
#define GUEST_CHUNK_MAX (64 * KIB) /* of stream data in one frame */
#define GUEST_WINDOW (256 * KIB)   /* of a stream, sent but not yet taken */
#define GUEST_FRAME_MAX (GUEST_CHUNK_MAX + 64) /* the longest that it sends */
#define GUEST_INPUT_MAX (8 * MIB)	       /* the longest that it accepts */

/*
 * Up to here in standard input, the guest reports exactly what the process has
 * read, so that the keeper can leave the rest with its caller. Beyond, it
 * counts what is in the process's pipe as read, which is faster.
 */
#define GUEST_EXACT_INPUT (64 * KIB)

/* The first three are also the process's descriptors. */
enum guest_stream {
	STREAM_STDIN,
	STREAM_STDOUT,
	STREAM_STDERR,
	STREAM_TERMINAL, /* whatever is written to the process's terminal */
	STREAM_COUNT,
};

/* What one of a process's three standard descriptors is. */
enum guest_stdio {
	STDIO_NULL,
	STDIO_PIPE,
	STDIO_TERMINAL,
	STDIO_STDOUT, /* for standard error: the same pipe, to keep the order */
};

/* Keeper to guest. Frames for a process that has ended are ignored. */
enum link_frame {
	/* be32 version */
	LINK_HELLO = 1,
	/* str8 host name, list environment: for every later SPAWN. */
	LINK_BIND,
	/* The PEM bundle, first and after each change. Answered by TRUSTED. */
	LINK_TRUST,
	/*
	 * be32 id, a command. Each output starts with GUEST_WINDOW of credit.
	 */
	LINK_SPAWN,
	/* be32 id, be64 offset, data. At most GUEST_WINDOW beyond TAKEN. */
	LINK_INPUT,
	/* be32 id: end of file. A terminal has a key for that instead. */
	LINK_INPUT_END,
	/* be32 id, u8 stream, be64 offset that output may now reach */
	LINK_CREDIT,
	/* be32 id, u8 stream: nobody reads it. Breaks the pipe or hangs up. */
	LINK_CLOSE,
	/* be32 id, a window size */
	LINK_RESIZE,
	/* be32 id, u8 signal, for the process's group */
	LINK_SIGNAL,
	/*
	 * There is no bundle yet. The guest makes the files empty, holds up
	 * whoever opens one, and says WANT_TRUST. At most once, before TRUST.
	 */
	LINK_TRUST_LATER,
	/* The bundle that was wanted cannot be had: hold nobody up. */
	LINK_TRUST_FAILED,
	/* u8: 1 stops every process in the sandbox, and 0 continues them. */
	LINK_PAUSE,
	/* As SPAWN, but argv[0] names a service: see guest/service.h. */
	LINK_SERVE,
	/* Answered by PONG. */
	LINK_PING,
	/* Answered by USAGE. */
	LINK_MEASURE,
	/*
	 * After HELLO: freeze every other process, then flush and freeze the
	 * disk. Answered by QUIET, which other frames may still precede. The
	 * keeper's next frame must be RESUME, so it holds back even CREDIT.
	 */
	LINK_QUIESCE,
	/*
	 * GUEST_SEED_LEN fresh random bytes, be64 nanoseconds since 1970. On
	 * the same stream or, if a capture broke that, on the one which the
	 * guest then opens. Answered by RESUMED. From here on any frame may
	 * pass, but the frozen processes stay so.
	 */
	LINK_RESUME,
	/* After RESUME: they run again. */
	LINK_THAW,
	/* be64 nanoseconds since 1970, for a machine that has stood still. */
	LINK_CLOCK,
	/*
	 * This is a copy that becomes another sandbox: it takes a new machine
	 * id and boot id. After RESUME, or once its files are back.
	 */
	LINK_RENEW,
	/*
	 * A list of files to write, each "PATH\nRELEASE\nCONTENT". PATH is
	 * below /etc. RELEASE is empty, or a line that /etc/os-release must
	 * have. Never for a guest that a snapshot preserved.
	 */
	LINK_FILES,
};

/* Guest to keeper. */
enum guest_frame {
	/* be32 version */
	GUEST_HELLO = 1,
	/* Why the guest is giving up, as text. */
	GUEST_FAILED,
	GUEST_TRUSTED,
	/* be32 id, u8 stream, be64 offset, data */
	GUEST_OUTPUT,
	/* be32 id, be64 offset up to which input has been read */
	GUEST_TAKEN,
	/* be32 id, u8 enum guest_mode: for a terminal with remote editing */
	GUEST_MODES,
	/* be32 id, u8 enum guest_end, u8 status or signal, cause as text */
	GUEST_EXITED,
	/* be32 id: after EXITED and the last output. The id is free again. */
	GUEST_DONE,
	/* At most once, after TRUST_LATER. */
	GUEST_WANT_TRUST,
	/* be32 id, be32 pid: a process's first frame, if it could be forked */
	GUEST_STARTED,
	GUEST_PONG,
	/* Each field of struct guest_usage as a be64. */
	GUEST_USAGE,
	/*
	 * Empty, or as text why it is not fit to be captured. Either way the
	 * guest now sends nothing, and waits for RESUME and THAW.
	 */
	GUEST_QUIET,
	/* be32 version: as HELLO, for a keeper that never heard that. */
	GUEST_RESUMED,
};

enum guest_end {
	END_EXITED = 1,
	END_KILLED,
	END_NOT_FOUND,
	END_NOT_EXECUTABLE,
	END_NOT_STARTED, /* for another reason, such as an unknown user */
};

/* Words of a cause, by which a caller that has options can advise on them. */
#define GUEST_CAUSE_NO_FOLDER "cannot enter"
#define GUEST_CAUSE_ELSEWHERE "where the working folder is"

/* What a process asks of the terminal that does its line editing. */
enum guest_mode {
	MODE_LINES = 1,	  /* ICANON */
	MODE_ECHO = 2,	  /* ECHO */
	MODE_SIGNALS = 4, /* ISIG */
	MODE_NEWLINE = 8, /* ICRNL */
	MODES_USUAL = MODE_LINES | MODE_ECHO | MODE_SIGNALS | MODE_NEWLINE,
};

/*
 * With EXTPROC in its modes, the keeper's terminal does the line editing: the
 * guest reports MODES, and reports input as taken only once it has been read.
 */
struct guest_terminal {
	/* for TERM, unless the environment has one; or NULL */
	const char *name;
	struct termios modes;
	struct winsize size;
};

struct guest_command {
	char *const *argv; /* ends with NULL, as does env */
	char *const *env;  /* K=V over the sandbox's own; may be NULL */
	const char *user;  /* name or uid; NULL or empty for "user" */
	const char *cwd;   /* from the user's home; may be NULL or empty */
	enum guest_stdio stdio[3];
	struct guest_terminal terminal; /* if one of those is a terminal */
	bool service; /* not written: it picks the frame's type */
};

struct guest_usage {
	uint64_t
		memory_bytes; /* resident; each process counts what it shares */
	uint64_t tasks, cpu_usec;
	uint64_t connections; /* open, over TCP, to the outside */
};

struct arena;

bool guest_command_has_terminal(const struct guest_command *c);
/* Whether the process's output can arrive on this stream. */
bool guest_command_writes(const struct guest_command *c, unsigned stream);

/* Readers mark r bad on failure, and allocate in the arena. */
void guest_put_command(struct buf *out, const struct guest_command *c);
void guest_get_command(struct reader *r, struct arena *a,
		       struct guest_command *out);
void guest_put_list(struct buf *out, char *const *list);
char **guest_get_list(struct reader *r, struct arena *a);
void guest_put_size(struct buf *out, const struct winsize *size);
struct winsize guest_get_size(struct reader *r);

/* Between a terminal's settings and a set of enum guest_mode. */
uint8_t guest_modes_of(const struct termios *t);
void guest_modes_apply(struct termios *t, uint8_t modes);
