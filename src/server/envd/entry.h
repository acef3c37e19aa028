/* What a guest says of files, in E2B's forms. Distrusts all of it. */
#pragma once

#include <jansson.h>

#include "wire/service.h"

/* As JSON, any of these is shorter. */
#define ENTRY_TEXT_MAX (8 * RECORD_BODY_MAX)

/* New values; or NULL, if the record is not what it should be. */
json_t *entry_json(struct record *r);
/* The few fields that answer an upload. */
json_t *entry_brief_json(struct record *r);
/* A FilesystemEvent; or null, if the record says that some were missed. */
json_t *entry_event_json(struct record *r);
