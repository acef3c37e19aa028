/*
 * A template in the making. All that it holds lies in a staging folder until a
 * commit, which is atomic; if the process dies, a later one clears the folder.
 * Blobs are untrusted. Archives are only ever parsed by a jailed process; an
 * image's JSON documents are parsed by the builder itself.
 *
 * A layer is a tar archive, plain or compressed, with OCI whiteouts (.wh.NAME
 * and .wh..wh..opq) and numeric owners. Folders that it leaves out are made,
 * for root, or kept as they are; links of lower layers are followed on the way
 * to an entry, but an entry for a folder replaces a link.
 */
#pragma once

#include "builder/unpack.h"
#include "command/cli.h"
#include "image/template.h"

struct draft;
struct blob;

/* Rows for the options of a command that calls draft_begin(). */
#define DRAFT_TENANT_OPTION                                                    \
	{                                                                      \
		"tenant", "NAME", "whose templates (default: default)"         \
	}
#define DRAFT_OPTIONS                                                              \
	DRAFT_TENANT_OPTION,                                                       \
		{"max-size", "SIZE",                                               \
		 "the most that it may unpack to, however well it is compressed"}, \
	{                                                                          \
		"max-files", "N", "the most files that it may hold"                \
	}

/* Opens the state folder. The command must have the DRAFT_OPTIONS. */
MUST_CHECK int draft_begin(const struct cli_args *args, struct draft **out,
			   struct err *e);
/* The same with no command line. A NULL stands for the usual one. */
MUST_CHECK int draft_begin_for(const char *home, const char *tenant,
			       struct draft **out, struct err *e);
/* Drops whatever was not committed. NULL is harmless. */
void draft_free(struct draft *d);

static inline void draft_freep(struct draft **d)
{
	draft_free(*d);
}

/* These last as long as the draft. The folder is for the caller's own files. */
const struct home *draft_home(const struct draft *d);
const char *draft_tenant(const struct draft *d);
int draft_scratch(const struct draft *d);

/* Whether the draft or the tenant has this blob. If so, the draft keeps it. */
bool draft_has_blob(struct draft *d, const char *digest);

/* Writes a blob piece by piece. */
MUST_CHECK int blob_begin(struct draft *d, struct blob **out, struct err *e);
MUST_CHECK int blob_write(struct blob *b, struct slice data, struct err *e);
/* Adds it to the draft, unless `expected` is given and is not its digest. */
MUST_CHECK int blob_finish(struct blob *b, const char *expected,
			   char digest[static DIGEST_SIZE], struct err *e);
/* Needed whether it was finished or not. NULL is harmless. */
void blob_free(struct blob *b);

static inline void blob_freep(struct blob **b)
{
	blob_free(*b);
}

/* The same for all that is left to read from fd. */
MUST_CHECK int draft_put(struct draft *d, int fd, const char *expected,
			 char digest[static DIGEST_SIZE], struct err *e);

/* Opens one of the draft's blobs for reading. Returns its descriptor. */
MUST_CHECK int draft_open_blob(const struct draft *d, const char *digest,
			       struct err *e);

void digest_of(struct slice data, char out[static DIGEST_SIZE]);

/* Fails unless `expected` is NULL or the same. */
MUST_CHECK int digest_check(const char *expected, const char *actual,
			    struct err *e);

/* What the command line lets archives of this size unpack to. */
struct allowance draft_allowance(const struct draft *d, uint64_t packed_bytes);

/* Holds commits to it too: what came out of an archive earns no more. */
void draft_limit(struct draft *d, const struct allowance *allowance);

/* Whether NAME or NAME:TAG could be committed: ask before any long work. */
MUST_CHECK int draft_check_name(const char *name, struct err *e);

/*
 * Checks and unpacks the layers, makes both forms, and gives the template its
 * name. Each layer must be in the draft, or in a template that is open. A draft
 * may commit any number of times. Neither call looks at m->step.
 */
MUST_CHECK int draft_commit(struct draft *d, const struct manifest *m,
			    const char *name, struct template **out,
			    struct err *e);

/*
 * The same for a build step, which is cached under a digest of the caller's
 * choosing until `template prune`. The tenant can open it by out->digest. It
 * gets only the folder form, as hard links to layers that are unpacked once.
 * It has no account "user" unless a layer has, so that a step may add its own:
 * run even the first command on a step, not on the template it starts from.
 */
MUST_CHECK int draft_commit_step(struct draft *d, const struct manifest *m,
				 const char *key, struct template **out,
				 struct err *e);

/* The tenant's cached step, or NULL. */
struct template *draft_find_step(struct draft *d, const char *key);
