/*
 * Everything that a keeper is told about its sandbox. It travels in a sealed
 * memory file, since it may hold a proxy's password and must not be in argv.
 */
#pragma once

#include "crypto/secret.h"
#include "runtime/runtime.h"
#include "sandbox/folder.h"
#include "sandbox/settings.h"
#include "sandbox/workspace.h"

#define SPEC_KEEPER "airlock-keeper"
#define SPEC_MAX (16 * MIB)
#define SPEC_ROOTS_MAX (2 * MIB)
#define SPEC_PORTS_MAX 32
#define SPEC_POLICY_NOTHING                                                    \
	"{\"version\":\"v1\",\"egress\":{\"default_action\":\"deny\"}}"

/* What `airlock run` exits with, unless that is the command's own status. */
#define STATUS_DENIED 123
#define STATUS_TIMEOUT 124
#define STATUS_FAILED 125

/* On loopback, on both sides. */
struct spec_port {
	uint16_t host; /* 0 for any that is free */
	uint16_t guest;
};

struct spec {
	struct settings settings;
	struct slice policy;	     /* normalised JSON */
	struct slice upstream_roots; /* PEM: certificates and nothing else */
	struct strings argv, env;
	const char *workdir; /* or NULL */
	struct runtime_mount mounts[RUNTIME_MOUNTS_MAX];
	size_t nmounts;
	struct workspace_terms workspace;
	struct strings volumes; /* each ID:PATH; not for a pooled sandbox */
	/* for secrets, ids and templates; NULL is default */
	const char *tenant;
	const char *template_tenant; /* if the template is another's; or NULL */
	struct strings actions;	     /* the host actions that it may ask for */

	/* These are `airlock run`'s alone. */
	const char *kept; /* its --name, or NULL */
	/* Options and values in turn, that a terminal which joins must share.
	 */
	struct strings terms;
	struct spec_port ports[SPEC_PORTS_MAX];
	size_t nports;
	struct secret *lent; /* each a str8 name and a str32 value; or NULL */
	bool fail_on_deny;
	struct strings files; /* as LINK_FILES has them */

	/* A resident has no argv, and ignores the timeout in its settings. */
	bool resident;
	char id[SANDBOX_ID_LEN + 1]; /* of its folder: see folder_id_of() */
	const char *name;	     /* what its caller calls it, or NULL */
	bool lifeline;	      /* it ends when its first connection closes */
	bool policy_is_fixed; /* as its next keeper would not know of a change
			       */
	uint64_t lifetime_ms; /* it ends after running for this long; or 0 */
	/* resident_start() fills in its caller's PATH */
	const char *search_path;

	/*
	 * Prepare it and wait for resident_bind(). Until then it runs nothing,
	 * has no policy, and ends when its first connection closes.
	 */
	bool pooled;

	/* Rises with each start of one sandbox: see resident_start(). */
	uint32_t incarnation;
	/* In a fleet, it acts only while this node's lease is of this term. */
	const char *term;
	/*
	 * A snapshot of this tenant's to start from, or NULL. It brings its
	 * template, and its runtime, which the settings must not contradict.
	 * The policy and the environment are always this spec's. Not for a
	 * pooled sandbox.
	 */
	const char *restore;
	bool restore_files_only; /* boot afresh, even if it has memory */
	bool clone;		 /* it was taken of another sandbox */

	struct arena arena; /* holds the above, unless they are borrowed */
};

void spec_init(struct spec *s);
void spec_fini(struct spec *s);

/* Copies loaded settings into a fresh spec, from any thread. */
MUST_CHECK int spec_inherit(struct spec *s, const struct settings *from,
			    struct err *e);
/* Then changes one, as config.yaml would: "memory", "512M". */
MUST_CHECK int spec_set(struct spec *s, const char *key, const char *value,
			struct err *e);

/* SOURCE[:TARGET][:ro|:rw]. The source must exist. */
MUST_CHECK int spec_add_mount(struct spec *s, const char *text, struct err *e);
/* NAME=VALUE. An error does not quote it. */
MUST_CHECK int spec_add_env(struct spec *s, const char *text, struct err *e);
/* Fills upstream_roots from the files that the settings name. */
MUST_CHECK int spec_load_roots(struct spec *s, struct err *e);

/* Decoding needs a spec fresh from spec_init(), and touches no file. */
void spec_encode(const struct spec *s, struct buf *out);
MUST_CHECK int spec_decode(struct spec *s, struct slice bytes, struct err *e);

/*
 * What a pooled sandbox is told later: its policy, env, workdir, actions, name,
 * lifeline, lifetime, incarnation and term. The tenant is only checked.
 */
void spec_encode_binding(const struct spec *s, struct buf *out);
/*
 * Puts those in a pooled spec, which is then pooled no more. On any other it
 * changes nothing, and is ERR_DENIED unless name and incarnation are its own.
 */
MUST_CHECK int spec_bind(struct spec *s, struct slice binding, struct err *e);

/* Returns a sealed memory file that holds the spec. */
MUST_CHECK int spec_seal(const struct spec *s, struct err *e);
/* Replaces this process with a helper such as SPEC_KEEPER, unless it fails. */
MUST_CHECK int spec_exec(const struct spec *s, const char *program,
			 struct err *e);
/* In that helper: reads the spec that its one argument refers to. */
MUST_CHECK int spec_receive(struct spec *s, const char *argument,
			    struct err *e);
