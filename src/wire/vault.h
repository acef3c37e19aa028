/*
 * What a keeper or the command line says to the vault, and hears from it. A
 * connection carries HELLO and one request. Fields are those of base/reader.h.
 */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/host.h"
#include "base/reader.h"

/*
 * A vault can outlive an upgrade. Raise this when a lease's frames change too.
 */
#define VAULT_PROTOCOL 2

#define VAULT_TENANT_DEFAULT "default"
/* The tenant that holds providers' logins. It can have no sandbox. */
#define VAULT_LOGINS "_logins"
#define VAULT_REFERENCE_PREFIX "ref-"
#define VAULT_FOLDER "vault" /* in the state folder */
#define VAULT_FD_LISTENER 3  /* the one descriptor that a vault starts with */

#define VAULT_REQUEST_MAX (2 * MIB)
#define VAULT_ANSWER_MAX (16 * MIB)
#define VAULT_NAME_LEN 128 /* of a tenant, a sandbox or a secret */
#define VAULT_UUID_LEN 36
#define VAULT_HOSTS_MAX 64 /* that one secret is bound to */
#define VAULT_WEBHOOK_SECRET_LEN 32
#define VAULT_SNAPSHOT_KEY_LEN 32

/* After each arrow comes the body of VAULT_DONE. */
enum vault_request {
	/* be32 protocol, str8 tenant, str16 the operator's key file or empty */
	VAULT_HELLO = 1,
	/*
	 * str8 sandbox, str32 policy, str32 encoded settings for providers, and
	 * for each secret that is lent to this grant alone, str8 name, str32
	 * value -> the sandbox's CA certificate in PEM
	 */
	VAULT_OPEN,
	/* The same -> VAULT_LEASED. The lease ends with the connection. */
	VAULT_LEASE,
	/*
	 * str8 name, str8 UUID or empty, str32 value, any number of str8 host
	 */
	VAULT_SET,
	/* str8 name or UUID */
	VAULT_REMOVE,
	/* -> for each: str8 name, str8 UUID, str16 hosts, u8 damaged, str16
	 * source */
	VAULT_LIST,
	/*
	 * be32 most, then as VAULT_SET -> its row of VAULT_LIST. A name or id
	 * in use is ERR_DENIED, and a tenant that has the most already
	 * ERR_LIMIT.
	 */
	VAULT_CREATE,
	/* As VAULT_SET, of one that exists, by name or UUID -> likewise */
	VAULT_ROTATE,
	/* str8 an API key's id -> the bytes that sign its webhooks */
	VAULT_WEBHOOK_SECRET,
	/* -> the key of the tenant's snapshots */
	VAULT_SNAPSHOT_KEY,
	/* As VAULT_SET, with a recipe (wire/recipe.h) for the value. */
	VAULT_SET_SOURCE,
	/*
	 * As VAULT_CREATE, with a tenant's recipe. One that is not granted is
	 * ERR_INVALID. If the name starts with VAULT_REFERENCE_PREFIX and has
	 * that source already, its row.
	 */
	VAULT_CREATE_SOURCE,
	/*
	 * str8 name or UUID, str32 settings. Fetches it now -> be64 until when
	 * the value would be used, or 0 if it has no source
	 */
	VAULT_CHECK,
	/* str8 prefix, str8 login or empty */
	VAULT_GRANT,
	/* str8 prefix */
	VAULT_UNGRANT,
	/* -> for each: str8 prefix, str8 login */
	VAULT_GRANTS,
	/*
	 * u8 keep the old key -> u8 whether anything was sealed again, be32
	 * damaged rows
	 */
	VAULT_REKEY,
	/* As VAULT_ROTATE, with a recipe that VAULT_CREATE_SOURCE would take.
	 */
	VAULT_ROTATE_SOURCE,
};

enum vault_reply {
	/* Accepts HELLO. Until it is sent, the request has had no effect. */
	VAULT_WELCOME = 1,
	VAULT_DONE,
	/* descriptor: a channel for the frames of wire/gateway.h */
	VAULT_LEASED,
	/* u8 enum err_code, str16 text. Refuses HELLO or the request. */
	VAULT_FAILED,
};

/*
 * Copies the name of a tenant, a sandbox or a secret; `what` says which. The
 * error never quotes s, which may be a secret typed in the wrong place.
 */
MUST_CHECK int vault_name_parse(struct slice s, const char *what,
				char out[static VAULT_NAME_LEN + 1],
				struct err *e);

/* The same for a new secret, whose name must not read as another's id. */
MUST_CHECK int vault_secret_name_parse(struct slice s,
				       char out[static VAULT_NAME_LEN + 1],
				       struct err *e);

/* Copies a UUID in its usual form, in lower case. */
MUST_CHECK bool vault_uuid_parse(struct slice s,
				 char out[static VAULT_UUID_LEN + 1]);

/* A row of VAULT_LIST. A damaged one may hold any bytes. */
struct vault_listed {
	struct slice name, id;
	struct slice hosts; /* with commas */
	bool damaged;
	struct slice source; /* KIND:TARGET, or empty */
};

/* False after the last row, and if r has gone bad. */
MUST_CHECK bool vault_next_listed(struct reader *r, struct vault_listed *out);

/* A host that a secret is bound to. False unless it is NAME or *.NAME. */
MUST_CHECK bool vault_host_parse(struct slice text, struct host *out);
/* The same, appending it. */
MUST_CHECK bool vault_put_host(struct buf *out, struct slice text);
/* Whether such a host takes in another, which may be *.NAME too. */
bool vault_host_covers(struct slice bound, const struct host *host);

/* Whether the other end of a Unix socket belongs to our own user. */
bool vault_peer_is_us(int fd);
