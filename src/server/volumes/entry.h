/* An ENTRY of wire/volume.h, which is distrusted, as E2B shows it. */
#pragma once

#include <jansson.h>

#include "wire/service.h"

/* NULL if the record is no such thing. */
MUST_CHECK json_t *volume_entry_read(struct record *r);
