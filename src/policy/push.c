/*
 * Verdicts under rules on git pushes. Servers spell the path of a push in many
 * ways, and move refs by other requests too: WebDAV, an editor's forms. So
 * where a rule may apply, only what is known passes.
 */
#include <fnmatch.h>

#include "policy/field.h"
#include "policy/model.h"
#include "policy/path.h"
#include "policy/push_rule.h"

#define PUSH_SERVICE "git-receive-pack"
#define PREFIX_SIZE 512 /* for a repository's path, and a few words more */

/* What may be sent by POST, below a repository, and moves no ref. */
static const struct slice harmless_services[] = {
	S_INIT("/git-upload-pack"),
	S_INIT("/info/lfs/objects/batch"),
	S_INIT("/info/lfs/locks/verify"),
};

/*
 * The same for GitHub's API, by any method. Not a pull request's merge or
 * update-branch, nor its reviews, since an approval can set off a merge.
 */
static const char *const harmless_calls[] = {
	"/repos/*/*/issues",
	"/repos/*/*/issues/*",
	"/repos/*/*/issues/*/assignees",
	"/repos/*/*/issues/*/comments",
	"/repos/*/*/issues/comments/*",
	"/repos/*/*/pulls",
	"/repos/*/*/pulls/*",
	"/repos/*/*/pulls/*/comments",
	"/repos/*/*/pulls/*/comments/*/replies",
	"/repos/*/*/pulls/*/requested_reviewers",
};

bool push_ref_is_valid(struct slice ref)
{
	if (ref.len == 0 || slice_ends(ref, S("/")) ||
	    slice_ends(ref, S(".")) || slice_holds(ref, S("..")) ||
	    slice_holds(ref, S("@{")))
		return false;
	for (size_t i = 0; i < ref.len; i++)
		if (ref.ptr[i] <= ' ' ||
		    slice_has(S("~^:?*[\\\x7f"), ref.ptr[i]))
			return false;
	while (ref.len > 0) {
		struct slice name = slice_cut(&ref, '/');

		if (name.len == 0 || name.ptr[0] == '.' ||
		    slice_ends(name, S(".lock")))
			return false;
	}
	return true;
}

/* As with a deny, a name that is only claimed counts. */
static bool is_at(const struct selector *s, struct destination d)
{
	struct subject host = subject_of(&d.to->host);
	struct subject claimed = subject_of(d.claimed);

	return s->text.len > 0 &&
	       (selector_has_host(s, &host) || selector_has_host(s, &claimed));
}

bool push_rules_watch(const struct policy *p, struct destination d)
{
	for (const struct push_rule *r = p->pushes; r != NULL; r = r->next)
		if (is_at(&r->where, d) || is_at(&r->api, d))
			return true;
	return false;
}

static bool may_reach(const struct path *path, const char *before,
		      struct slice repository, const char *after)
{
	uint8_t room[PREFIX_SIZE];
	struct buf prefix = buf_over(room, sizeof(room));

	buf_str(&prefix, before);
	buf_put(&prefix, repository);
	buf_str(&prefix, after);
	REQUIRE(!prefix.bad);
	return path_may_reach(path, buf_slice(&prefix));
}

static bool concerns_git(const struct push_rule *r, struct destination d,
			 const struct path *path)
{
	return is_at(&r->where, d) &&
	       (r->repository.len == 0 ||
		may_reach(path, "/", r->repository, "") ||
		may_reach(path, "/", r->repository, ".git"));
}

/* Repositories have other names there: /repositories/ID, and /graphql. */
static bool concerns_api(const struct push_rule *r, struct destination d,
			 const struct path *path)
{
	return is_at(&r->api, d) &&
	       (r->repository.len == 0 || path->climbs ||
		!path_stays_under(path, S("/repos")) ||
		may_reach(path, "/repos/", r->repository, "") ||
		may_reach(path, "/repos/", r->repository, ".git"));
}

/* Whether every server reads the whole target as it is written. */
static bool is_literal(const struct policy_request *req,
		       const struct path *path)
{
	return field_is_word(req->target, "/-._~") && path_is_safe(path) &&
	       !path->tangled;
}

static bool mentions_push(struct slice s)
{
	for (; s.len > 0; s = slice_skip(s, 1))
		if (slice_starts_nocase(s, S(PUSH_SERVICE)))
			return true;
	return false;
}

static bool only_reads(const struct policy_request *req)
{
	return slice_eq(req->method, S("GET")) ||
	       slice_eq(req->method, S("HEAD"));
}

/* Further down, the same ending could be the name of a file in an editor. */
static bool is_top_of(struct slice repository, struct slice path)
{
	struct slice rest = slice_skip(path, strlen("/") + repository.len);

	return repository.len == 0 || rest.len == 0 ||
	       slice_eq_nocase(rest, S(".git")) || slice_eq(rest, S("/.git"));
}

static bool is_post_to(const struct push_rule *r,
		       const struct policy_request *req,
		       const struct path *path, struct slice service)
{
	return slice_eq(req->method, S("POST")) && is_literal(req, path) &&
	       slice_ends(path->raw, service) &&
	       is_top_of(r->repository,
			 slice_head(path->raw, path->raw.len - service.len));
}

static bool is_harmless_to_git(const struct push_rule *r,
			       const struct policy_request *req,
			       const struct path *path)
{
	if (path->opaque || mentions_push(path->decoded))
		return false;
	for (size_t i = 0; i < ARRAY_LEN(harmless_services); i++)
		if (is_post_to(r, req, path, harmless_services[i]))
			return true;
	return only_reads(req);
}

static bool is_harmless_to_api(const struct policy_request *req,
			       const struct path *path)
{
	char text[PATH_SAFE_MAX + 1];

	if (only_reads(req))
		return true;
	if (!is_literal(req, path) ||
	    !slice_to_str(path->raw, text, sizeof(text)))
		return false;
	for (size_t i = 0; i < ARRAY_LEN(harmless_calls); i++)
		if (fnmatch(harmless_calls[i], text, FNM_PATHNAME) == 0)
			return true;
	return false;
}

void push_rules_decide(const struct policy *p, const struct policy_request *req,
		       struct decision *out)
{
	struct path path;

	if (!out->verdict.allow || !push_rules_watch(p, req->dest))
		return;
	out->narrowed = true;
	path_read(req->target, &path);
	for (const struct push_rule *r = p->pushes; r != NULL; r = r->next) {
		bool git = concerns_git(r, req->dest, &path);
		const char *reason = NULL;

		if (git && is_post_to(r, req, &path, S("/" PUSH_SERVICE)))
			out->push = true;
		else if (git && !is_harmless_to_git(r, req, &path))
			reason =
				"pushes are limited here, and this is not a request that git would send";
		else if (concerns_api(r, req->dest, &path) &&
			 !is_harmless_to_api(req, &path))
			reason =
				"pushes are limited, so the API may only read, and write issues and pull requests by REST";
		if (reason != NULL) {
			out->verdict = (struct verdict){.rule = r->where.place,
							.reason = reason};
			return;
		}
	}
}

/*
 * As in a refspec, the star stands for anything, slashes too. name may be a
 * pattern as well, and then matches if all that it stands for does.
 */
static bool matches(struct slice pattern, struct slice name)
{
	struct slice after = pattern, before = slice_cut(&after, '*');

	if (before.len == pattern.len)
		return slice_eq(pattern, name);
	return slice_starts(name, before) &&
	       slice_ends(slice_skip(name, before.len), after);
}

static bool lists(const struct ref_patterns *list, struct slice name)
{
	for (size_t i = 0; i < list->count; i++)
		if (matches(list->items[i], name))
			return true;
	return false;
}

/* Each of these returns true if it has written a reason. */
static bool refuses_name(const struct ref_patterns *list, const char *kind,
			 struct slice name, struct buf *reason)
{
	if (lists(list, name))
		return false;
	if (list->count == 0)
		buf_printf(reason, "the policy allows no push to %s", kind);
	else
		buf_printf(reason, "the policy allows only the %s ", kind);
	for (size_t i = 0; i < list->count; i++) {
		buf_str(reason, i > 0 ? ", " : "");
		buf_put(reason, list->items[i]);
	}
	return true;
}

static bool refuses(const struct push_rule *r, const struct push_update *u,
		    struct buf *reason)
{
	const struct slice heads = S("refs/heads/"), tags = S("refs/tags/");

	if (u->deletes && !r->deletions)
		buf_str(reason, "the policy allows no deletions");
	else if (u->has_options && !r->options)
		buf_str(reason, "the policy allows no push options");
	else if (slice_starts(u->ref, heads))
		return refuses_name(&r->branches, "branches",
				    slice_skip(u->ref, heads.len), reason);
	else if (slice_starts(u->ref, tags))
		return refuses_name(&r->tags, "tags",
				    slice_skip(u->ref, tags.len), reason);
	else
		buf_str(reason, "this is neither a branch nor a tag");
	return true;
}

bool policy_allows_push(const struct policy *p,
			const struct policy_request *req,
			const struct push_update *update,
			struct push_denial *why)
{
	struct buf reason = buf_over(why->reason, sizeof(why->reason) - 1);
	struct path path;

	path_read(req->target, &path);
	for (const struct push_rule *r = p->pushes; r != NULL; r = r->next) {
		if (concerns_git(r, req->dest, &path) &&
		    refuses(r, update, &reason)) {
			why->rule = r->where.place;
			why->reason[buf_len(&reason)] = '\0';
			return false;
		}
	}
	return true;
}

static bool lists_all(const struct ref_patterns *outer,
		      const struct ref_patterns *inner)
{
	for (size_t i = 0; i < inner->count; i++)
		if (!lists(outer, inner->items[i]))
			return false;
	return true;
}

bool push_rules_keep(const struct policy *p, const struct push_rule *limit)
{
	for (const struct push_rule *r = p->pushes; r != NULL; r = r->next)
		if (selector_includes(&r->where, &limit->where) &&
		    (r->repository.len == 0 ||
		     slice_eq_nocase(r->repository, limit->repository)) &&
		    (limit->deletions || !r->deletions) &&
		    (limit->options || !r->options) &&
		    lists_all(&limit->branches, &r->branches) &&
		    lists_all(&limit->tags, &r->tags))
			return true;
	return false;
}
