/*
 * What a capture is of, and what can resume it: CAPTURE_STAMP. It has been at
 * rest, so it is read with care.
 */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#define STAMP_MAX KIB
#define STAMP_TEXT_SIZE 96

#define STAMP_CPUS_MOST 32
#define STAMP_MEMORY_MOST ((uint64_t)1 << 40)

/* The texts are printable ASCII. */
struct stamp {
	char vmm[STAMP_TEXT_SIZE];
	char version[STAMP_TEXT_SIZE]; /* the VMM's MAJOR.MINOR, with memory */
	char processor[STAMP_TEXT_SIZE];
	char template[STAMP_TEXT_SIZE]; /* its digest */
	uint64_t layout; /* tells apart block forms of it that differ */
	uint64_t cpus, ram_mib, disk_bytes;
	uint64_t memory_bytes, pids; /* the limits that are set inside */
};

void stamp_put(struct buf *out, const struct stamp *s);
MUST_CHECK int stamp_parse(struct slice text, struct stamp *out, struct err *e);

/* Names this host's. */
void stamp_processor(char out[static STAMP_TEXT_SIZE]);

/*
 * Whether what was saved can run here: its disk, or its memory too. The VMM's
 * version is known only once it runs, so that has a check of its own.
 */
MUST_CHECK int stamp_check(const struct stamp *saved, const struct stamp *here,
			   bool with_memory, struct err *e);
MUST_CHECK int stamp_check_version(const struct stamp *saved,
				   const struct stamp *here, struct err *e);

/* Tells texts apart, unless someone has made them to look alike. */
uint64_t stamp_fingerprint(struct slice text);
