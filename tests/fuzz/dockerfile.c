/* Any bytes as a Dockerfile, whose words are expanded, and as .dockerignore. */
#include "base/mem.h"
#include "builder/dockerfile/expand.h"
#include "builder/dockerfile/ignore.h"
#include "builder/dockerfile/parse.h"
#include "builder/dockerfile/place.h"
#include "fuzz/fuzz.h"

static void check_path(const char *path, const struct ignore *ig)
{
	AUTO(freep) char *clean = place_clean(path, NULL);
	AUTO(freep) char *fenced = xasprintf("/%s/", clean);

	REQUIRE(clean[0] != '/' && strstr(fenced, "/../") == NULL);
	if (ignore_covers(ig, clean))
		ignore_may_keep_below(ig, clean);
}

static void check_step(const struct step *step, const struct scope *scope,
		       const struct ignore *ig)
{
	const char *out;
	struct err e;

	for (struct slice rest = slice_str(step->text); rest.len > 0;)
		if (expand_word(scope, dockerfile_word(&rest, scope->escape),
				&out, &e) == 0)
			check_path(out, ig);
	for (size_t i = 0; i < step->ndocuments; i++)
		if (expand_document(scope, slice_str(step->documents[i].body),
				    &out, &e) == 0)
			REQUIRE(strlen(out) <= EXPANSION_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct strings env = {(const char *[]){"A=1", "B="}, 2};
	AUTO(dockerfile_fini) struct dockerfile file = {0};
	AUTO(ignore_fini) struct ignore ig = {0};
	struct err e;

	ignore_read(&ig, slice_head(slice_of(data, size), IGNORE_MAX));
	if (dockerfile_parse(slice_of(data, size), &file, &e) < 0)
		return 0;

	struct scope scope = {&env, &env, file.escape, &file.arena,
			      &(size_t){0}};
	for (size_t i = 0; i < file.nsteps; i++)
		check_step(&file.steps[i], &scope, &ig);
	return 0;
}
