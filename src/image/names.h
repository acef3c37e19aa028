/*
 * The names that tenants have for templates: links names/TENANT/NAME/TAG, whose
 * text is a digest and which are never followed. Labels are distrusted.
 */
#pragma once

#include "image/template.h"

/* The tags of this name, which no label can spell, are the build cache. */
#define NAME_OF_STEPS "/steps"
/* Nor this one, whose tags are pins. */
#define NAME_OF_PINS "/pins"

/* NAME:TAG@DIGEST. A part that was not given is empty. */
struct label {
	char name[TEMPLATE_NAME_MAX + 1];
	char tag[TEMPLATE_TAG_MAX + 1];
	char digest[DIGEST_SIZE]; /* or the start of one */
};

MUST_CHECK int label_parse(const char *text, struct label *out, struct err *e);
/* With no tag and no digest, it means the tag "latest". */
void label_complete(struct label *r);
/* Both of those, for a name that is to be given: NAME or NAME:TAG. */
MUST_CHECK int label_parse_new(const char *name, struct label *out,
			       struct err *e);

/*
 * Calls visit for each of the tenant's tags that agrees with every part that
 * `pattern` has, in no order. `folder` holds the link. A result other than 0
 * ends the search, and is returned.
 */
struct name_visitor {
	int (*visit)(void *arg, const struct label *found, int folder,
		     struct err *e);
	void *arg;
};
MUST_CHECK int names_each(int shelf, const char *tenant,
			  const struct label *pattern,
			  struct name_visitor visitor, struct err *e);
/* The same among all tenants. */
MUST_CHECK int names_each_anywhere(int shelf, const struct label *pattern,
				   struct name_visitor visitor, struct err *e);

MUST_CHECK int names_check_tenant(const char *tenant, struct err *e);

/* Points a tag at r->digest in one step. The caller holds that template. */
MUST_CHECK int names_set(int shelf, const char *tenant, const struct label *r,
			 struct err *e);
