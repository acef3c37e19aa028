#include "gateway/credentials.h"

#include "base/mem.h"
#include "base/text.h"
#include "crypto/secret.h"
#include "wire/vault.h"

#define VALUE_MAX (24 * KIB) /* the longest secret, in base64 */
#define HOSTS_MAX GATEWAY_RECIPIENTS_MAX

struct credential {
	char *reference;
	enum lease_state state;
	struct secret *secret;
	bool fits_a_header;
	uint64_t until_ms; /* after which the vault must be asked */
	char *failure;	   /* of its source, or NULL */
	bool asked;
};

struct credentials {
	struct credential all[POLICY_SECRETS_MAX];
	size_t count;
	struct scrubber *scrubber;

	char *hosts[HOSTS_MAX];
	size_t nhosts; /* at HOSTS_MAX, every host is taken to be among them */
};

struct credentials *credentials_new(void)
{
	struct credentials *c = NEW(struct credentials);

	c->scrubber = scrubber_new();
	return c;
}

void credentials_clear(struct credentials *c)
{
	for (size_t i = 0; i < c->count; i++) {
		free(c->all[i].reference);
		free(c->all[i].failure);
		secret_free(c->all[i].secret);
	}
	c->count = 0;
}

void credentials_free(struct credentials *c)
{
	credentials_clear(c);
	for (size_t i = 0; i < c->nhosts; i++)
		free(c->hosts[i]);
	scrubber_free(c->scrubber);
	free(c);
}

/* The count, if there is none. */
static size_t find(const struct credentials *c, struct slice reference)
{
	size_t i = 0;

	while (i < c->count &&
	       !slice_eq(slice_str(c->all[i].reference), reference))
		i++;
	return i;
}

/* However many values come and go, those in use are the last to be dropped. */
void credentials_scrub(struct credentials *c, struct slice part)
{
	scrubber_add(c->scrubber, part);
	for (size_t i = 0; i < c->count; i++)
		if (c->all[i].secret != NULL)
			scrubber_add(c->scrubber,
				     secret_expose(c->all[i].secret));
}

int credentials_set_fetched(struct credentials *c, struct slice reference,
			    enum lease_state state, struct slice text,
			    uint64_t until_ms, struct err *e)
{
	size_t i = find(c, reference);

	if (i == ARRAY_LEN(c->all) || text.len > SECRET_LEN_MAX)
		return err_set(e, ERR_LIMIT, "too many secrets, or too long");
	if (i == c->count)
		c->all[c->count++] = (struct credential){slice_dup(reference)};

	struct credential *it = &c->all[i];

	secret_free(it->secret);
	free(it->failure);
	*it = (struct credential){it->reference, state, .until_ms = until_ms};
	if (state == LEASE_UNAVAILABLE) {
		it->failure = slice_dup(text);
	} else if (state == LEASE_PRESENT && text.len > 0) {
		credentials_scrub(c, text);
		it->secret = secret_new(text);
		it->fits_a_header = http_is_value(text);
	}
	return 0;
}

int credentials_set(struct credentials *c, struct slice reference,
		    enum lease_state state, struct slice value, struct err *e)
{
	return credentials_set_fetched(c, reference, state, value, UINT64_MAX,
				       e);
}

static int refuse(const struct binding *b, const char *fault,
		  struct refusal *why)
{
	refusal_fill(why, 403, "the secret %s %s", b->reference, fault);
	refusal_advise(why, "run `airlock secret set %s`", b->reference);
	return -1;
}

int credentials_stand(const struct credentials *c, const struct binding *b,
		      struct refusal *why)
{
	size_t i = find(c, slice_str(b->reference));

	if (i == c->count)
		return refuse(b, "is not set", why);
	if (c->all[i].state == LEASE_FORBIDDEN)
		return refuse(b, "may not be sent to this host", why);
	if (c->all[i].state == LEASE_UNGRANTED) {
		refuse(b, "has a source that is no longer granted", why);
		refusal_advise(
			why, "ask the operator to run `airlock secret grant`");
		return -1;
	}
	if (c->all[i].state == LEASE_DAMAGED)
		return refuse(b, "is damaged", why);
	if (c->all[i].secret == NULL && c->all[i].failure == NULL)
		return refuse(b, "is not set", why);
	return 0;
}

enum loan credentials_get(struct credentials *c, const struct binding *b,
			  uint64_t now_ms, struct slice *value, bool *ask,
			  struct refusal *why)
{
	if (credentials_stand(c, b, why) < 0)
		return LOAN_REFUSED;

	struct credential *it = &c->all[find(c, slice_str(b->reference))];

	if (now_ms >= it->until_ms) {
		*ask = !it->asked;
		it->asked = true;
		return LOAN_WAIT;
	}
	if (it->failure != NULL) {
		refusal_fill(why, 503, "the secret %s could not be fetched: %s",
			     b->reference, it->failure);
		refusal_advise(why,
			       "try again, or run `airlock secret check %s`",
			       b->reference);
		return LOAN_REFUSED;
	}
	*value = secret_expose(it->secret);
	return LOAN_READY;
}

bool credentials_awaited(const struct credentials *c)
{
	for (size_t i = 0; i < c->count; i++)
		if (c->all[i].asked)
			return true;
	return false;
}

static size_t value_len(const struct binding *b, const struct secret *s)
{
	size_t len = secret_expose(s).len;

	if (b->basic_user != NULL)
		return strlen("Basic ") +
		       4 * howmany(strlen(b->basic_user) + 1 + len, 3);
	return strlen(b->prefix) + len + strlen(b->suffix);
}

static bool fits(const struct credential *it, const struct binding *b)
{
	return (it->fits_a_header || b->basic_user != NULL) &&
	       value_len(b, it->secret) <= VALUE_MAX;
}

int credentials_check(const struct credentials *c, const struct decision *d,
		      struct refusal *why)
{
	for (size_t i = 0; i < d->nbindings; i++) {
		const struct binding *b = d->bindings[i];

		if (credentials_stand(c, b, why) < 0)
			return -1;

		const struct credential *it =
			&c->all[find(c, slice_str(b->reference))];
		if (b->kind == BINDING_HEADER && it->secret != NULL &&
		    !fits(it, b))
			return refuse(b, "cannot be put in a header", why);
	}
	return 0;
}

/* RFC 7617. */
static void put_basic(struct buf *out, const char *user, struct slice password)
{
	AUTO(buf_fini) struct buf pair = buf_new_wiped(VALUE_MAX);

	buf_str(&pair, user);
	buf_u8(&pair, ':');
	buf_put(&pair, password);
	buf_str(out, "Basic ");
	text_base64(out, buf_slice(&pair));
}

static struct slice render(const struct binding *b, const struct secret *s,
			   struct arena *arena)
{
	size_t len = value_len(b, s);
	struct buf value = buf_over(arena_alloc(arena, len, 1), len);

	if (b->basic_user != NULL) {
		put_basic(&value, b->basic_user, secret_expose(s));
	} else {
		buf_str(&value, b->prefix);
		buf_put(&value, secret_expose(s));
		buf_str(&value, b->suffix);
	}
	REQUIRE(!value.bad);
	return slice_trim(buf_slice(&value));
}

void credentials_inject(const struct credentials *c, const struct decision *d,
			struct http_msg *head)
{
	for (size_t i = 0; i < d->nbindings; i++) {
		const struct binding *b = d->bindings[i];
		size_t at = find(c, slice_str(b->reference));

		if (b->kind != BINDING_HEADER)
			continue;
		REQUIRE(at < c->count && c->all[at].secret != NULL);
		http_add(head, slice_str(b->header),
			 render(b, c->all[at].secret, &head->arena))
			->secret = true;
	}
}

const struct scrubber *credentials_scrubber(const struct credentials *c)
{
	return c->scrubber;
}

bool credentials_may_be_at(const struct credentials *c, const struct host *host)
{
	for (size_t i = 0; i < c->nhosts; i++)
		if (vault_host_covers(slice_str(c->hosts[i]), host))
			return true;
	return c->nhosts == HOSTS_MAX;
}

void credentials_note_host(struct credentials *c, const struct host *host)
{
	if (!credentials_may_be_at(c, host))
		c->hosts[c->nhosts++] = xstrdup(host->text);
}

void credentials_note_hosts(struct credentials *c, const struct policy *p)
{
	const struct binding *b;

	for (size_t i = 0; (b = policy_binding(p, i)) != NULL; i++)
		credentials_note_host(c, b->host);
}
