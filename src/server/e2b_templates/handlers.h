/* The steps of e2b_template_routes, and what they share. */
#pragma once

#include "image/names.h"
#include "server/e2b_templates/routes.h"

#define TAGS_MAX 32

/* Reads the field "tags" as names of that template. Answers 400 for a bad one.
 */
MUST_CHECK int templates_read_tags(struct call *c, const char *name,
				   bool required, struct strings *tags,
				   struct strings *names);

/* build_routes.c */
MUST_CHECK int build_request(struct call *c);
MUST_CHECK int build_admit(struct call *c);
MUST_CHECK int build_start(struct call *c);
MUST_CHECK int build_status(struct call *c);

/* uploads.c */
MUST_CHECK int upload_offer(struct call *c);
MUST_CHECK int upload_admit(struct call *c);
void upload_receive(struct call *c);
