/* A key with which the gateway signs again what the guest has signed. */
#include "policy/kind_aws.h"

#include "policy/aws_host.h"
#include "policy/field.h"
#include "policy/kind.h"

#define NAME_LEN 64
#define NAMES_MAX 256
#define ANY "*"

struct names {
	const char **items;
	size_t count;
};

struct aws_terms {
	struct names services, regions, minting;
};

static bool has(const struct names *list, struct slice name)
{
	for (size_t i = 0; i < list->count; i++)
		if (slice_eq_nocase(slice_str(list->items[i]), name))
			return true;
	return false;
}

static bool is_scope_name(struct slice s)
{
	return slice_eq(s, S(ANY)) ||
	       (s.len <= NAME_LEN && field_is_word(s, "-_"));
}

static bool is_call(struct slice s)
{
	struct slice service = slice_cut(&s, ':');

	return service.len > 0 && field_is_word(service, "-_") && s.len > 0 &&
	       field_is_word(s, "");
}

static int read_names(const struct doc *d, bool (*is_valid)(struct slice),
		      const char *advice, struct arena *arena,
		      struct names *out, struct err *e)
{
	if (field_list(d, e) < 0)
		return -1;
	if (d->count > NAMES_MAX)
		return doc_fail(d, e, "has more than %d entries", NAMES_MAX);
	out->items = arena_alloc(arena, d->count, sizeof(char *));
	for (const struct doc *n = d->first; n != NULL; n = n->next) {
		struct slice name;

		if (field_text(n, FIELD_NAME_LEN, &name, e) < 0)
			return -1;
		if (!is_valid(name))
			return doc_fail(n, e, "expected %s", advice);
		out->items[out->count++] = arena_str(arena, name);
	}
	return 0;
}

static int read_binding(const struct doc *d, struct arena *arena,
			struct binding *b, struct err *e)
{
	static const char *const keys[] = {"credential_reference_id",
					   "services", "regions",
					   "allow_minting", NULL};
	struct aws_terms *t = arena_alloc(arena, 1, sizeof(*t));
	const struct doc *services = NULL, *regions = NULL;

	b->terms = t;
	if (field_map(d, keys, e) < 0 ||
	    field_reference(d, arena, &b->reference, e) < 0 ||
	    doc_require(d, "services", &services, e) < 0 ||
	    doc_require(d, "regions", &regions, e) < 0 ||
	    read_names(services, is_scope_name,
		       "a signing name such as s3, or \"*\"", arena,
		       &t->services, e) < 0 ||
	    read_names(regions, is_scope_name,
		       "a region such as us-east-1, or \"*\"", arena,
		       &t->regions, e) < 0)
		return -1;

	const struct doc *minting = doc_get(d, "allow_minting");

	if (doc_first(minting) == NULL &&
	    (minting == NULL || minting->kind == DOC_LIST))
		return 0;
	return read_names(minting, is_call, "one call, such as sts:AssumeRole",
			  arena, &t->minting, e);
}

static void write_names(struct buf *out, const char *key,
			const struct names *list)
{
	buf_printf(out, ", \"%s\": [", key);
	for (size_t i = 0; i < list->count; i++)
		kind_put(out, i > 0 ? ", " : "", list->items[i]);
	buf_str(out, "]");
}

static void write_binding(struct buf *out, const struct binding *b)
{
	const struct aws_terms *t = b->terms;

	kind_put(out, "{\"credential_reference_id\": ", b->reference);
	write_names(out, "services", &t->services);
	write_names(out, "regions", &t->regions);
	if (t->minting.count > 0)
		write_names(out, "allow_minting", &t->minting);
	buf_str(out, "}");
}

static bool is_subset(const struct names *list, const struct names *limit,
		      bool any_counts)
{
	if (any_counts && has(limit, S(ANY)))
		return true;
	for (size_t i = 0; i < list->count; i++)
		if (!has(limit, slice_str(list->items[i])))
			return false;
	return true;
}

/* Where the name does not give the service, "*" stands for none. */
static bool names_service(const struct binding *b)
{
	struct aws_host host = aws_host_read(slice_str(b->host->text));

	return host.service.len > 0 ||
	       (host.is_amazons && b->host->text[0] == '*');
}

static bool is_within(const struct binding *b, const struct binding *limit)
{
	const struct aws_terms *t = b->terms, *most = limit->terms;

	return binding_stays_within(b, slice_str(limit->host->text)) &&
	       is_subset(&t->services, &most->services, names_service(b)) &&
	       is_subset(&t->regions, &most->regions, true) &&
	       is_subset(&t->minting, &most->minting, false);
}

/* Whether a name that both lists stand for is missing from the third. */
static bool share_beyond(const struct names *a, const struct names *b,
			 const struct names *limit, bool any_counts)
{
	if (any_counts && has(limit, S(ANY)))
		return false;
	for (size_t i = 0; i < a->count + b->count; i++) {
		struct slice name = slice_str(
			i < a->count ? a->items[i] : b->items[i - a->count]);
		const struct names *other = i < a->count ? b : a;

		if ((has(other, name) || has(other, S(ANY))) &&
		    !has(limit, name))
			return true;
	}
	return false;
}

bool aws_rules_meet(const struct binding *a, const struct binding *b)
{
	const struct aws_terms *s = a->terms, *t = b->terms;
	const struct names none = {0};

	return share_beyond(&s->services, &t->services, &none, false) &&
	       share_beyond(&s->regions, &t->regions, &none, false);
}

bool aws_rule_takes_shared(const struct binding *first, const struct binding *a,
			   const struct binding *b)
{
	const struct aws_terms *f = first->terms, *s = a->terms, *t = b->terms;

	return binding_stays_within(a, slice_str(first->host->text)) &&
	       !share_beyond(&s->services, &t->services, &f->services,
			     names_service(a)) &&
	       !share_beyond(&s->regions, &t->regions, &f->regions, true);
}

const struct kind kind_aws = {
	.key = "aws_sigv4",
	.read = read_binding,
	.write = write_binding,
	.within = is_within,
};

static bool is_under(struct slice name, struct slice wildcard)
{
	return slice_starts(wildcard, S("*.")) &&
	       slice_ends(name, slice_skip(wildcard, 1));
}

static bool is_customers(const struct aws_host *host)
{
	return host->is_amazons && !host->is_endpoint;
}

bool binding_stays_within(const struct binding *b, struct slice bound)
{
	struct slice name = slice_str(b->host->text);
	struct aws_host host = aws_host_read(name);

	if (slice_eq(name, bound))
		return true;
	return b->kind == BINDING_AWS && is_under(name, bound) &&
	       (b->host->text[0] == '*' || !is_customers(&host));
}

bool aws_rule_covers(const struct binding *b, const struct host *name)
{
	return b->kind == BINDING_AWS &&
	       (host_eq(b->host, name) ||
		is_under(slice_str(name->text), slice_str(b->host->text)));
}

const char *aws_rule_miss(const struct binding *b, const struct host *name,
			  struct aws_scope scope)
{
	const struct aws_terms *t = b->terms;
	struct aws_host host = aws_host_read(slice_str(name->text));

	if (scope.service.len == 0)
		return "the request is not signed with the stand-in";
	if (b->host->text[0] == '*' && is_customers(&host))
		return "this host may be an AWS customer's, so it needs a rule with exact_host";
	if (host.service.len > 0 && !slice_eq(host.service, scope.service))
		return "the host belongs to another service";
	if (host.region.len > 0 && !slice_eq(host.region, scope.region))
		return "the host is in another region";
	if (!has(&t->services, scope.service) &&
	    !(host.service.len > 0 && has(&t->services, S(ANY))))
		return "the service is not among the rule's services";
	if (!has(&t->regions, scope.region) && !has(&t->regions, S(ANY)))
		return "the region is not among the rule's regions";
	return NULL;
}

bool aws_rule_mints(const struct binding *b, struct slice call)
{
	return has(&((const struct aws_terms *)b->terms)->minting, call);
}

void aws_environment(const struct policy *p, struct buf *out)
{
	const struct binding *b;
	size_t i = 0;

	while ((b = policy_binding(p, i)) != NULL && b->kind != BINDING_AWS)
		i++;
	if (b == NULL)
		return;

	const char *region =
		((const struct aws_terms *)b->terms)->regions.items[0];

	buf_str(out, "AWS_ACCESS_KEY_ID=" POLICY_PLACEHOLDER "\n"
		     "AWS_SECRET_ACCESS_KEY=" POLICY_PLACEHOLDER "\n"
		     "AWS_EC2_METADATA_DISABLED=true\n");
	if (strcmp(region, ANY) != 0)
		buf_printf(out, "AWS_REGION=%s\nAWS_DEFAULT_REGION=%s\n",
			   region, region);
}
