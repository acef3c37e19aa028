/*
 * A network policy and its decisions: pure functions, with no I/O. Documents
 * come from operators and API callers; hosts, methods and paths from the guest.
 * Every pointer that comes out lives as long as the policy.
 */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/host.h"

#define POLICY_TEXT_MAX MIB    /* of a document, also once normalised */
#define POLICY_SECRETS_MAX 64  /* distinct references */
#define POLICY_BINDINGS_MAX 16 /* headers and parameters for one host */

/* Where host actions go. No policy can name it, or lead to it. */
#define POLICY_RESERVED_HOST "airlock.internal"

static inline bool policy_reserves(const struct host *host)
{
	return host != NULL && strcmp(host->text, POLICY_RESERVED_HOST) == 0;
}

struct policy;

/* Reads JSON or YAML. An error gives the line or field, and a remedy. */
MUST_CHECK int policy_parse(struct slice text, struct policy **out,
			    struct err *e);
void policy_free(struct policy *p);
void policy_freep(struct policy **p);

/* A policy that allows nothing. */
MUST_CHECK struct policy *policy_new(void);

/*
 * These add what --allow and --with ask for, after what is there already, whose
 * denies still win. Both turn interception on, for every destination that is
 * not exempt. They void pointers taken earlier, and after a failure the policy
 * may only be freed.
 */
MUST_CHECK int policy_add_allow(struct policy *p, struct slice host_and_port,
				struct err *e);
MUST_CHECK int policy_add_preset(struct policy *p, const char *name,
				 struct err *e);

/* Every preset's name; NULL past the last. */
const char *policy_preset_name(size_t index);

/* False only if nothing at all can get out. */
bool policy_allows_anything(const struct policy *p);
/* Whether tls_interception is on. */
bool policy_intercepts(const struct policy *p);
/* Whether some allowed TLS may pass unopened, so clients need public roots. */
bool policy_relays_tls(const struct policy *p);

/*
 * Every variable to set to POLICY_PLACEHOLDER, once each; NULL past the last.
 * The stand-in has the shape that Stripe's command line insists on.
 */
#define POLICY_PLACEHOLDER "sk_airlock_placeholder"
const char *policy_placeholder_env(const struct policy *p, size_t index);

/*
 * Appends a line for each entry that is valid, but will not do what it seems
 * to. Takes time in the square of the policy's size.
 */
void policy_advise(const struct policy *p, struct buf *out);

/* The normalised document, which policy_parse() reads back the same. */
void policy_write_json(const struct policy *p, struct buf *out);

enum binding_kind {
	BINDING_HEADER,
	BINDING_QUERY,
	BINDING_CERTIFICATE,
	BINDING_AWS,
	/* With these the gateway logs in, and the port carries no HTTP. */
	BINDING_POSTGRES,
	BINDING_SMTP,
	BINDING_KINDS,
};

/* One use of a secret. */
struct binding {
	enum binding_kind kind;
	const char *rule_id;
	/* Where its rule sends it. For BINDING_AWS, perhaps "*.example.com". */
	const struct host *host;
	uint16_t port;
	const char *reference; /* the secret's name or UUID */
	const char *parameter; /* of BINDING_QUERY */
	const void *terms;     /* as policy/kind_NAME.h has them, if at all */

	/* The rest is for BINDING_HEADER, and otherwise NULL. */
	const char *header; /* lower case */
	/* The value is: prefix, secret, suffix. Either may be empty. */
	const char *prefix, *suffix;
	/* If not NULL, the value is Basic, with the secret as password. */
	const char *basic_user;
};

/* Every binding of every rule, in order; NULL past the last. */
const struct binding *policy_binding(const struct policy *p, size_t index);

/* Where a connection goes. */
struct destination {
	/* The name that the guest looked up, or else the bare address. */
	const struct endpoint *to;
	/*
	 * For a bare address, the name in SNI or Host if there is one; else
	 * NULL. It can bring a denial or a guard, never access or a credential.
	 */
	const struct host *claimed;
};

struct verdict {
	bool allow;
	/* What decided, such as "egress.allow[2]" or "default_action". */
	const char *rule;
	const char *reason; /* of a denial, as a phrase */
	bool by_default;    /* no selector covers the destination */
	bool by_port;	    /* though one allows the host on another port */
};

/* The verdict on a connection, and what it may carry. */
struct admission {
	struct verdict verdict;
	/* TLS is opened; otherwise it is relayed, once its SNI agrees. */
	bool intercept;
	/*
	 * Bytes that are neither TLS nor HTTP may pass, and TLS without SNI:
	 * for an allowed address, under default allow, or on a port other than
	 * 80 and 443 that a name's selector lists. Never where a rule needs to
	 * see requests.
	 */
	bool raw;
	/* It is denied, and is to be broken off with no explanation. */
	bool reset;
	/*
	 * If not NULL, it is allowed, and speaks this binding's protocol and no
	 * other.
	 */
	const struct binding *login;
};

/* Allows if any request to the destination could be allowed. */
void policy_admit(const struct policy *p, struct destination d,
		  struct admission *out);

/* Whether some port of this name is allowed. */
bool policy_allows_name(const struct policy *p, const struct host *name);

/* The deny rule that an address found for an allowed name meets, or NULL. */
const char *policy_denies_addr(const struct policy *p, const struct addr *a,
			       uint16_t port);

/*
 * Whether the gateway ever ends TLS for this host, to inspect it or to explain
 * a denial. False for a host that is allowed and only ever relayed.
 */
bool policy_covers(const struct policy *p, const struct host *host);

/* What a request is signed for with SigV4. */
struct aws_scope {
	struct slice service, region;
};

struct policy_request {
	struct destination dest;
	bool tls;
	struct slice method;
	struct slice target;  /* path and query, as sent */
	struct aws_scope aws; /* empty unless it is signed with the stand-in */
};

struct decision {
	struct verdict verdict;
	/* A rule on methods or paths applies, so overriding headers must go. */
	bool narrowed;
	/* It is a git push, whose commands need policy_allows_push(). */
	bool push;
	/* The host has a credential rule, whether or not it matched. */
	bool credentialed;
	/* And the guest's own credentials must go. */
	bool guarded;
	/*
	 * What to add, of every kind: only if allowed, over TLS, and to a name.
	 * A certificate and a signature come on top of the limit.
	 */
	const struct binding *bindings[POLICY_BINDINGS_MAX + 2];
	size_t nbindings;
	/* If credentialed with no bindings: the nearest rule, and its miss. */
	const char *near_rule, *near_reason;
};

/* The one decision on a request, whichever way it came in. */
void policy_decide(const struct policy *p, const struct policy_request *req,
		   struct decision *out);

/* The decision's first binding of this kind, or NULL. */
const struct binding *decision_binding(const struct decision *d,
				       enum binding_kind kind);
