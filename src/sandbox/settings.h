/*
 * The operator's settings. Each comes from its flag (--dns-pool), or else its
 * variable (AIRLOCK_DNS_POOL), or else its key in config.yaml (dns_pool), or
 * else has a default. A list comes whole from one of these.
 */
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "base/home.h"
#include "base/reader.h"
#include "net/config.h"

#define SETTINGS_LIST_MAX 1024

struct strings {
	const char **items; /* ends in NULL, unless n is 0 */
	size_t n;
};

/* Copies s into the arena, which also holds the list. */
void strings_add(struct strings *list, struct arena *arena, struct slice s);

/* Texts are NULL, and numbers 0, when unset. Paths are absolute. */
struct settings {
	struct home home;
	const char *master_key_file;
	/* URLs, which may hold passwords; NULL for the state folder. */
	const char *database, *blobs;

	const char *runtime, *template, *user, *cgroup;
	uint64_t timeout_ms;
	uint64_t memory_bytes, disk_bytes, cpus_milli, pids;

	/* For microVMs. */
	bool emulate, cold_boot;
	const char *firecracker;
	uint64_t boot_timeout_ms, disk_rate_bytes;

	/* For the server, which checks them. */
	const char *listen, *tls_cert, *tls_key, *min_runtime;
	struct strings server_name, template_alias, runtime_alias, warm_pool;

	/* For a server that is one node of several. */
	const char *node_listen, *node_address, *node_name;
	uint64_t node_lease_ms, node_drain_ms;
	uint64_t node_sandboxes, node_memory_bytes;

	bool scrub;
	uint32_t pool_first, pool_size; /* dns_pool */
	struct net_config net;
	struct strings upstream_ca;

	struct strings given; /* keys and values in turn, as they were set */
	struct arena arena;
};

/* Sets the defaults. settings_fini() is for AUTO(). */
void settings_init(struct settings *s);
void settings_fini(struct settings *s);

/* Whether a flag, named without its dashes, is a setting. */
bool settings_has_flag(const char *flag);
/* Applies such a flag. Comes before settings_load(). */
MUST_CHECK int settings_flag(struct settings *s, const char *flag,
			     const char *value, struct err *e);

/* Opens the state folder, and fills in whatever no flag has set. */
MUST_CHECK int settings_load(struct settings *s, struct err *e);

/*
 * For moving data: loads, but leaves `database` and `blobs` as they were given.
 * The second puts those that were given in place of the folder's.
 */
struct stores;
MUST_CHECK int settings_gather(struct settings *s, struct err *e);
void settings_prefer_stores(const struct settings *s, struct stores *stores);

/*
 * For handing loaded settings, a proxy's password too, to another program.
 * Decoding touches no file: the state folder is named, and not yet open.
 */
void settings_encode(const struct settings *s, struct buf *out);
MUST_CHECK int settings_decode(struct settings *s, struct reader *in,
			       struct err *e);
