#include "builder/registry/remote.h"

#include <regex.h>
#include <stdio.h>

#define HUB "registry-1.docker.io"
#define HUB_OFFICIAL "library/"

#define COMPONENT "[a-z0-9]+((\\.|_|__|-+)[a-z0-9]+)*"
#define LABEL "[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?"

#define REGISTRY_FORM                                                          \
	"^(" LABEL "(\\." LABEL ")*|\\[[0-9a-fA-F:]+\\])(:[0-9]{1,5})?$"
#define PATH_FORM "^" COMPONENT "(/" COMPONENT ")*$"
#define TAG_FORM "^[a-zA-Z0-9_][a-zA-Z0-9_.-]*$"
#define DIGEST_FORM "^sha256:[0-9a-f]{64}$"

static bool copy_if_matches(struct slice s, const char *form, char *out,
			    size_t size)
{
	regex_t compiled;

	if (!slice_to_str(s, out, size))
		return false;
	REQUIRE(regcomp(&compiled, form, REG_EXTENDED | REG_NOSUB) == 0);
	bool matches = regexec(&compiled, out, 0, NULL, 0) == 0;
	regfree(&compiled);
	return matches;
}

/* Docker's rule: a first component with a dot or a port, or localhost. */
static struct slice cut_registry(struct slice *rest)
{
	struct slice after = *rest, first = slice_cut(&after, '/');

	if (!slice_has(*rest, '/') ||
	    !(slice_has(first, '.') || slice_has(first, ':') ||
	      slice_eq(first, S("localhost"))))
		return S(HUB);
	*rest = after;
	if (slice_eq(first, S("docker.io")) ||
	    slice_eq(first, S("index.docker.io")))
		return S(HUB);
	return first;
}

static int read_path(struct slice path, struct remote *r, struct err *e)
{
	char text[REMOTE_PATH_LEN + 2 - sizeof(HUB_OFFICIAL)];
	bool official = strcmp(r->registry, HUB) == 0 && !slice_has(path, '/');

	if (!copy_if_matches(path, PATH_FORM, text, sizeof(text)))
		return err_set(
			e, ERR_INVALID,
			"an image's name is lower-case letters and digits, with . _ - or / between them");
	snprintf(r->repository, sizeof(r->repository), "%s%s",
		 official ? HUB_OFFICIAL : "", text);
	return 0;
}

int remote_parse(struct slice s, struct remote *out, struct err *e)
{
	struct slice digest = s, name = slice_cut(&digest, '@');

	*out = (struct remote){.tag = "latest"};
	if (slice_holds(s, S("://")))
		return err_set(e, ERR_INVALID,
			       "give the image as HOST/NAME:TAG, not as a URL");
	if (slice_has(s, '@') &&
	    !copy_if_matches(digest, DIGEST_FORM, out->digest,
			     sizeof(out->digest)))
		return err_set(
			e, ERR_INVALID,
			"after @ comes sha256: and 64 lower-case hexadecimal digits");
	if (!copy_if_matches(cut_registry(&name), REGISTRY_FORM, out->registry,
			     sizeof(out->registry)))
		return err_set(e, ERR_INVALID,
			       "the registry is not a HOST or HOST:PORT");

	struct slice tag = name, path = slice_cut(&tag, ':');
	if (slice_has(name, ':') &&
	    !copy_if_matches(tag, TAG_FORM, out->tag, sizeof(out->tag)))
		return err_set(e, ERR_INVALID,
			       "a tag is up to %d letters, digits, _ . and -",
			       REMOTE_TAG_LEN);
	return read_path(path, out, e);
}

const char *remote_version(const struct remote *r)
{
	return r->digest[0] != '\0' ? r->digest : r->tag;
}
