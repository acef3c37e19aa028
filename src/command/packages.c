#include "command/packages.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/cidr.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "command/indexes_ask.h"
#include "policy/preset.h"
#include "sandbox/furnish.h"

#define TEXT_MAX (512 * KIB)
#define NPMRC "/etc/airlock/npmrc"

static const char *const tool_names[] = {
	[INDEX_PIP] = "pip",
	[INDEX_PIP_EXTRA] = "pip",
	[INDEX_NPM] = "npm",
	[INDEX_APT] = "apt",
};

struct plan {
	struct spec *spec;
	struct endpoint opened[INDEXES_MAX + 1];
	size_t nopened;
	struct buf allows, pip_extras, pip_plain, npmrc, apt;
	struct buf release;		    /* this machine's /etc/os-release */
	struct host pip_default, pip_files; /* empty if pip does not say */
	bool npm_aliased;
};

static void plan_fini(struct plan *plan)
{
	buf_fini(&plan->allows);
	buf_fini(&plan->pip_extras);
	buf_fini(&plan->pip_plain);
	buf_fini(&plan->npmrc);
	buf_fini(&plan->apt);
	buf_fini(&plan->release);
}

/* Of os-release: such as VERSION_CODENAME=bookworm; or empty. */
static struct slice release_line(const struct plan *plan, struct slice start)
{
	for (struct slice rest = buf_slice(&plan->release); rest.len > 0;) {
		struct slice line = slice_cut(&rest, '\n');

		if (slice_starts(line, start))
			return line;
	}
	return S("");
}

/* Whether it is under the domain of the distribution's home page. */
static bool is_distributors(const struct plan *plan, const struct host *host)
{
	struct slice line = release_line(plan, S("HOME_URL="));

	slice_cut(&line, '/');
	line = slice_skip(line, 1);
	line.len -= slice_ends(line, S("\""));

	struct slice site = slice_cut(&line, '/');
	AUTO(freep)
	char *suffix = xasprintf(
		".%.*s", SLICE_FMT(slice_starts(site, S("www."))
					   ? slice_skip(site, strlen("www."))
					   : site));

	return site.len > 0 &&
	       slice_ends(slice_str(host->text), slice_str(suffix));
}

/* These have no business at a private address. */
static bool is_public(const struct plan *plan, const struct host *host)
{
	return host_eq(host, &plan->pip_default) ||
	       host_eq(host, &plan->pip_files) || is_distributors(plan, host);
}

/* Inside, loopback is the sandbox's own, and a name of one label unknown. */
static bool needs_alias(const struct host *host)
{
	static const struct cidr v4 = CIDR_V4(127, 0, 0, 0, 8);
	static const struct cidr v6 = CIDR_V6(128, [15] = 1);

	if (!host->is_addr)
		return strchr(host->text, '.') == NULL;
	return cidr_contains(&v4, &host->addr) ||
	       cidr_contains(&v6, &host->addr);
}

/* Lets the sandbox read from it, and gives the name that it has there. */
static int open_to(struct plan *plan, const struct endpoint *real,
		   struct endpoint *inside, struct err *e)
{
	char text[ENDPOINT_TEXT_SIZE];
	bool aliased = needs_alias(&real->host);
	size_t i = 0;

	while (i < plan->nopened && !endpoint_eq(&plan->opened[i], real))
		i++;
	*inside = *real;
	if (aliased) {
		inside->host = (struct host){0};
		snprintf(inside->host.text, sizeof(inside->host.text),
			 "mirror-%zu.internal", i + 1);
	}
	if (i < plan->nopened)
		return 0;
	plan->opened[plan->nopened++] = *real;
	buf_printf(&plan->allows,
		   "  - {%s: '%s', ports: [%u], methods: [GET, HEAD]}\n",
		   inside->host.is_addr ? "ip" : "domain", inside->host.text,
		   inside->port);
	endpoint_format(real, text);
	if (!aliased)
		return is_public(plan, &real->host)
			       ? 0
			       : spec_set(plan->spec, "allow_private", text, e);

	AUTO(freep)
	char *route =
		xasprintf("%s:%u:%s", inside->host.text, inside->port, text);

	return spec_set(plan->spec, "connect_to", route, e);
}

/* A template has the keys of its distribution, and of no other archive. */
static bool is_distribution(const struct plan *plan, struct slice label)
{
	struct slice codename = release_line(plan, S("VERSION_CODENAME="));
	struct slice pocket = slice_cut(&label, ' ');

	slice_cut(&codename, '=');
	return codename.len > 0 &&
	       slice_eq(slice_cut(&pocket, '-'), codename) &&
	       slice_holds(S("updates security backports"), pocket) &&
	       label.len > 0 &&
	       slice_holds(
		       S("main contrib non-free-firmware universe multiverse restricted"),
		       label);
}

static void point_tool(struct plan *plan, const struct index *index,
		       const char *url)
{
	switch (index->kind) {
	case INDEX_PIP:
		furnish_env(plan->spec, "PIP_INDEX_URL", slice_str(url));
		furnish_env(plan->spec, "UV_DEFAULT_INDEX", slice_str(url));
		break;
	case INDEX_PIP_EXTRA:
		buf_printf(&plan->pip_extras, "%s ", url);
		break;
	case INDEX_NPM:
		buf_printf(&plan->npmrc, "%.*s=%s\n", SLICE_FMT(index->label),
			   url);
		break;
	case INDEX_APT:
		if (is_distribution(plan, index->label))
			buf_printf(&plan->apt, "deb %s %.*s\n", url,
				   SLICE_FMT(index->label));
	}
}

/* apt's mirror+file: names a list of URLs, of which the first will do. */
static struct slice first_mirror(struct slice text, struct arena *arena)
{
	const struct slice scheme = S("mirror+file:");
	AUTO(buf_fini) struct buf list = buf_new_wiped(TEXT_MAX);
	struct slice path = slice_skip(text, scheme.len);
	struct err ignored;

	path.len -= slice_ends(path, S("/"));
	if (!slice_starts(text, scheme) ||
	    file_read(AT_FDCWD, arena_str(arena, path), &list, &ignored) < 0)
		return text;
	for (struct slice rest = buf_slice(&list); rest.len > 0;) {
		struct slice line = slice_cut(&rest, '\n');

		if (slice_starts(line, S("http")))
			return arena_copy(arena, slice_cut(&line, '\t'));
	}
	return text;
}

static int add_index(struct plan *plan, const struct index *index,
		     struct err *e)
{
	AUTO(arena_fini) struct arena arena = {0};
	const char *tool = tool_names[index->kind];
	bool is_pip = index->kind <= INDEX_PIP_EXTRA, had_login = false;
	struct slice text = index->kind == INDEX_APT
				    ? first_mirror(index->text, &arena)
				    : index->text;
	char authority[ENDPOINT_TEXT_SIZE];
	size_t known = plan->nopened;
	struct endpoint inside;
	struct url url;

	if (!index_url(text, &arena, &url, &had_login) ||
	    (url.tls && needs_alias(&url.to.host))) {
		log_say("warning: --with packages leaves out an index of %s's: its URL is not HTTP, may hold a login, or is HTTPS to a name that only this machine knows",
			tool);
		return 0;
	}
	if (open_to(plan, &url.to, &inside, e) < 0)
		return -1;
	if (had_login && plan->nopened > known)
		log_say("warning: %s's login for %s stays outside the sandbox; to send it, store it as a secret and give the host a credential rule",
			tool, url.to.host.text);
	if (needs_alias(&url.to.host)) {
		url.authority = slice_str(endpoint_format(&inside, authority));
		plan->npm_aliased |= index->kind == INDEX_NPM;
	}
	if (is_pip && !url.tls)
		buf_printf(&plan->pip_plain, "%.*s ", SLICE_FMT(url.authority));

	AUTO(freep)
	char *seen = xasprintf("%s://%.*s%.*s", url.tls ? "https" : "http",
			       SLICE_FMT(url.authority), SLICE_FMT(url.path));

	point_tool(plan, index, seen);
	if (host_eq(&url.to.host, &plan->pip_default))
		return open_to(plan,
			       &(struct endpoint){plan->pip_files, PORT_HTTPS},
			       &inside, e);
	return 0;
}

static void note_pip_defaults(struct plan *plan, const struct indexes *list)
{
	struct err ignored;
	struct host files;
	struct url url;

	if (url_parse(list->pip_default, "", &url, &ignored) < 0 ||
	    host_parse(list->pip_files, &files, &ignored) < 0)
		return;
	plan->pip_default = url.to.host;
	plan->pip_files = files;
}

static void set_list(struct spec *spec, const char *name,
		     const struct buf *list)
{
	if (buf_len(list) > 0)
		furnish_env(spec, name, slice_trim(buf_slice(list)));
}

static void write_settings(struct plan *plan)
{
	struct spec *spec = plan->spec;
	struct slice release = release_line(plan, S("VERSION_CODENAME="));

	set_list(spec, "PIP_EXTRA_INDEX_URL", &plan->pip_extras);
	set_list(spec, "UV_EXTRA_INDEX_URL", &plan->pip_extras);
	set_list(spec, "PIP_TRUSTED_HOST", &plan->pip_plain);
	/* A lock file is used outside too, where the alias means nothing. */
	if (plan->npm_aliased)
		buf_str(&plan->npmrc, "omit-lockfile-registry-resolved=true\n");
	if (buf_len(&plan->npmrc) > 0) {
		/* An audit is a POST. */
		buf_str(&plan->npmrc, "audit=false\nupdate-notifier=false\n");
		furnish_file(spec, NPMRC, S(""), buf_slice(&plan->npmrc));
		furnish_env(spec, "NPM_CONFIG_GLOBALCONFIG", S(NPMRC));
	}
	if (buf_len(&plan->apt) == 0)
		return;
	furnish_file(spec, "/etc/apt/sources.list", release,
		     buf_slice(&plan->apt));
	furnish_file(spec, "/etc/apt/sources.list.d/debian.sources", release,
		     S(""));
	furnish_file(spec, "/etc/apt/sources.list.d/ubuntu.sources", release,
		     S(""));
}

int packages_add(const struct strings *avoided, struct spec *spec,
		 struct policy *p, struct err *e)
{
	AUTO(indexes_fini) struct indexes list = {0};
	AUTO(plan_fini) struct plan plan = {spec};
	struct err ignored;

	plan.allows = plan.pip_extras = plan.pip_plain = plan.npmrc = plan.apt =
		plan.release = buf_new(TEXT_MAX);
	if (indexes_ask(avoided, &list, e) < 0)
		return -1;
	if (file_read(AT_FDCWD, "/etc/os-release", &plan.release, &ignored) < 0)
		buf_clear(&plan.release);
	note_pip_defaults(&plan, &list);
	buf_str(&plan.allows, "egress:\n  default_action: deny\n  allow:\n");
	for (size_t i = 0; i < list.count; i++)
		if (add_index(&plan, &list.items[i], e) < 0)
			return -1;
	write_settings(&plan);
	return policy_add_fragment(p, buf_slice(&plan.allows), e);
}
