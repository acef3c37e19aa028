/*
 * What a gateway says to its keeper and to the vault, and hears from them.
 * Neither believes it. The three always come from one build, so these frames
 * carry no version. Fields are those of base/reader.h.
 */
#pragma once

#include "wire/action.h"

/* The descriptors that a gateway starts with; 0 and 1 are /dev/null. */
enum {
	GATEWAY_FD_KEEPER = 3,
	GATEWAY_FD_TCP, /* the transparent listener, non-blocking */
	/* the transparent UDP socket, likewise, with IP_PKTINFO */
	GATEWAY_FD_DNS,
};

#define GATEWAY_NAMES_MAX 16384 /* names with an address, per sandbox */
#define GATEWAY_DIALS_MAX 256	/* unanswered GATEWAY_DIALs */
/* Hosts that a secret was ever bound to. With so many, any host may be one. */
#define GATEWAY_RECIPIENTS_MAX 1024
#define GATEWAY_FINISH_MS 1000
#define LEASE_FETCH_MS 60000
/* The longest body that it sends, and the longest that it accepts. */
#define GATEWAY_FRAME_MAX (ACTION_FIELDS_MAX + ACTION_REQUEST_MAX)
#define GATEWAY_INPUT_MAX (4 * MIB)

/*
 * Keeper to gateway. It starts with SETUP, any ROOTS, NAMEs and RECIPIENTs,
 * then POLICY, and touches no packet before that.
 */
enum keeper_frame {
	/* be32 first address of the pool, be32 its size, u8 scrub responses */
	KEEPER_SETUP = 1,
	/* PEM roots for verifying upstreams; earlier frames are tried first */
	KEEPER_ROOTS,
	/* A name that an earlier gateway reported, in the same order. */
	KEEPER_NAME,
	/* be32 generation, the policy as JSON. Voids the vault channel. */
	KEEPER_POLICY,
	/* be32 generation; descriptor: a vault channel bound to that policy */
	KEEPER_VAULT,
	/*
	 * be32 id, then the 16 bytes of the address that policy_denies_addr()
	 * passed, if one was judged; descriptor: the socket, non-blocking
	 */
	KEEPER_DIALLED,
	/* be32 id, u8 enum err_code, str16 reason, str16 remedy */
	KEEPER_DIAL_FAILED,
	/*
	 * The guest is gone. Pass on what it had sent, dialling if need be, for
	 * GATEWAY_FINISH_MS at most; send the last audit records, and exit.
	 */
	KEEPER_FINISH,
	/* A host to which an earlier gateway may have sent a secret. */
	KEEPER_RECIPIENT,
	/* be32 id, the result as JSON */
	KEEPER_ACTION_RESULT,
	/* be32 id, be16 HTTP status, str16 reason, str16 remedy */
	KEEPER_ACTION_FAILED,
	/* As KEEPER_DIALLED, where the operator has waived verified TLS. */
	KEEPER_DIALLED_WAIVED,
};

/* Gateway to keeper. */
enum gateway_frame {
	/* A name that now has the pool's next address. */
	GATEWAY_NAME = 1,
	/*
	 * be32 generation: no open flow is judged by an older policy any more
	 */
	GATEWAY_APPLIED,
	/* The vault channel has closed. Answered, in time, by KEEPER_VAULT. */
	GATEWAY_WANT_VAULT,
	/* be32 id, be16 port, str8 host. Always answered, within 30 seconds. */
	GATEWAY_DIAL,
	/* Records, as audit_encode() writes them, back to back. */
	GATEWAY_AUDIT,
	/*
	 * be32 id, str8 name, the request. Always answered, within ACTION_MS;
	 * at most ACTIONS_AT_ONCE may be unanswered.
	 */
	GATEWAY_ACTION,
};

/*
 * Vault to gateway, on a channel bound to one tenant, sandbox and policy. It
 * starts with a SECRET or a FETCHED for each of the policy's references, then
 * SYNC, and repeats both for a reference whose secret changes.
 */
enum lease_frame {
	/* str8 reference, u8 enum lease_state, str32 value or empty */
	LEASE_SECRET = 1,
	/* Answered by LEASE_SYNCED once everything before it is in force. */
	LEASE_SYNC,
	/* be32 id, the certificate in DER; nothing after id if it is refused */
	LEASE_CERTIFICATE,
	/*
	 * Of a secret with a source: str8 reference, u8 enum lease_state, be64
	 * until when that holds, in ms of the wall clock, str32 the value or
	 * why there is none. After that time it takes a LEASE_WANT.
	 */
	LEASE_FETCHED,
	/* A value that an upstream may still repeat: only to be scrubbed. */
	LEASE_RETIRED,
};

enum lease_state {
	LEASE_PRESENT = 1,
	LEASE_MISSING,	 /* never set, or removed */
	LEASE_FORBIDDEN, /* bound to other hosts than the policy sends it to */
	LEASE_DAMAGED,	 /* does not open under the master key */
	LEASE_UNAVAILABLE, /* its source has not yielded a value */
	LEASE_UNGRANTED,   /* its source is no longer the tenant's to read */
};

/* Gateway to vault. */
enum lease_request {
	LEASE_SYNCED = 1,
	/* be32 id, str8 host, str8 P-256 public key as an uncompressed point */
	LEASE_SIGN,
	/* The rest is a reference. Answered within LEASE_FETCH_MS, with a SYNC.
	 */
	LEASE_WANT,
};
