/* --with github:OWNER/REPO: the token, for one repository's paths alone. */
#include "base/text.h"
#include "policy/field.h"
#include "policy/preset.h"

#define NAME_LEN 100
#define BEARER "format: 'Bearer {secret}'"
#define BASIC "basic_user: x-access-token"
#define READS "GET, HEAD"
#define WRITES READS ", POST, PUT, PATCH, DELETE"

enum access {
	READ = 1,
	WRITE = 2,
};

/* The path is: before, the repository, after. */
static const struct grant {
	enum access access;
	const char *id, *host, *before, *after, *form, *methods;
} grants[] = {
	{READ, "api", "api.github.com", "/repos/", "", BEARER, READS},
	{READ, "refs", "github.com", "/", ".git/info/refs", BASIC, READS},
	{READ, "refs-short", "github.com", "/", "/info/refs", BASIC, READS},
	{READ, "fetch", "github.com", "/", ".git/git-upload-pack", BASIC,
	 "POST"},
	{READ, "fetch-short", "github.com", "/", "/git-upload-pack", BASIC,
	 "POST"},
	{WRITE, "api", "api.github.com", "/repos/", "", BEARER, WRITES},
	{WRITE, "uploads", "uploads.github.com", "/repos/", "", BEARER, "POST"},
	{WRITE, "git", "github.com", "/", ".git", BASIC, READS ", POST"},
	{WRITE, "git-short", "github.com", "/", "", BASIC, READS ", POST"},
	{READ | WRITE, "raw", "raw.githubusercontent.com", "/", "", BEARER,
	 READS},
};

/* Calls on a repository that act on another, or open a way that lasts. */
static const char *const escapes[] = {
	"forks",	 "generate", "transfer",	"hooks",
	"collaborators", "keys",     "actions/runners",
};

static bool is_name(struct slice s)
{
	return s.len > 0 && s.len <= NAME_LEN && field_is_word(s, "-._") &&
	       !slice_ends(s, S("."));
}

static void put_escapes(struct buf *out, struct slice repository)
{
	buf_str(out, "egress:\n  default_action: deny\n  deny:\n");
	for (size_t i = 0; i < ARRAY_LEN(escapes); i++)
		buf_printf(
			out,
			"  - {domain: api.github.com, methods: [POST, PUT, PATCH],"
			" path_prefix: '/repos/%.*s/%s'}\n",
			SLICE_FMT(repository), escapes[i]);
}

static void put_grants(struct buf *out, struct slice repository,
		       enum access access)
{
	buf_str(out, "network_credential_rules:\n");
	for (const struct grant *g = grants; g < grants + ARRAY_LEN(grants);
	     g++)
		if (g->access & access)
			buf_printf(
				out,
				"- rule_id: 'github:%.*s:%s'\n"
				"  destination: {exact_host: %s, path_prefix: '%s%.*s%s'}\n"
				"  credential_header_bindings:\n"
				"  - {header_name: authorization, credential_reference_id: github, %s}\n"
				"  supported_http_methods: [%s]\n"
				"  placeholder_env: [GH_TOKEN, GITHUB_TOKEN]\n",
				SLICE_FMT(repository), g->id, g->host,
				g->before, SLICE_FMT(repository), g->after,
				g->form, g->methods);
}

static void put_push_rule(struct buf *out, struct slice repository,
			  struct slice branches)
{
	buf_printf(out,
		   "git_push_rules:\n"
		   "- {domain: github.com, repository: '%.*s', branches: [",
		   SLICE_FMT(repository));
	while (branches.len > 0) {
		text_json(out, slice_cut(&branches, ','));
		buf_str(out, branches.len > 0 ? ", " : "");
	}
	buf_str(out, "]}\n");
}

int preset_github(struct slice terms, struct buf *out, struct err *e)
{
	const struct slice push = S("push=");
	bool limited = slice_has(terms, ':');
	struct slice repository = slice_cut(&terms, ':');
	bool reads = slice_eq(terms, S("read"));

	if (slice_ends(repository, S(".git")))
		repository.len -= strlen(".git");

	struct slice name = repository, owner = slice_cut(&name, '/');

	/* Nothing is quoted: it may be a URL, with a token in it. */
	if (!is_name(owner) || !is_name(name) ||
	    (limited && !reads &&
	     (!slice_starts(terms, push) || terms.len == push.len)))
		return err_set(
			e, ERR_INVALID,
			"expected github:OWNER/REPO, then perhaps :read or :push=BRANCH[,BRANCH...]");
	put_escapes(out, repository);
	put_grants(out, repository, reads ? READ : WRITE);
	if (limited)
		put_push_rule(out, repository,
			      reads ? S("") : slice_skip(terms, push.len));
	return out->bad ? err_set(e, ERR_LIMIT, "too many branches") : 0;
}
