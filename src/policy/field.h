/*
 * Reads the fields that selectors and credential rules share. What comes out
 * lives in the arena; an error says where the field is.
 */
#pragma once

#include "base/doc.h"
#include "policy/selector.h"

#define FIELD_NAME_LEN 128 /* of a header, a secret or a variable */

/* As doc_map(), but a key that is known elsewhere is told where it belongs. */
MUST_CHECK int field_map(const struct doc *d, const char *const *keys,
			 struct err *e);

/*
 * As doc_get(), for a key whose absence widens a rule. Left blank it is more
 * likely a slip than a wish, and is an error.
 */
MUST_CHECK int field_optional(const struct doc *map, const char *key,
			      const struct doc **out, struct err *e);

/* A list that is not empty. */
MUST_CHECK int field_list(const struct doc *d, struct err *e);
/* From 1 to max bytes, with no control character. */
MUST_CHECK int field_text(const struct doc *d, size_t max, struct slice *out,
			  struct err *e);
/* Whether s holds only ASCII letters, digits and these others. */
bool field_is_word(struct slice s, const char *others);

/* A copy in lower case. */
const char *field_lower(struct arena *arena, struct slice s);

/* The map's credential_reference_id, which no error quotes: it may be a key. */
MUST_CHECK int field_reference(const struct doc *map, struct arena *arena,
			       const char **out, struct err *e);

MUST_CHECK int field_host(const struct doc *d, enum selector_kind kind,
			  struct arena *arena, struct selector *out,
			  struct err *e);

/* Each of these leaves *out alone if the map lacks the key. */
MUST_CHECK int field_port(const struct doc *map, struct arena *arena,
			  struct ports *out, struct err *e);
MUST_CHECK int field_ports(const struct doc *map, struct arena *arena,
			   struct ports *out, struct err *e);
MUST_CHECK int field_path_prefix(const struct doc *map, struct arena *arena,
				 struct slice *out, struct err *e);

/* check refuses, as doc_fail() does, a method that makes no sense there. */
MUST_CHECK int
field_methods(const struct doc *d,
	      int (*check)(const struct doc *method, struct err *e),
	      struct arena *arena, struct methods *out, struct err *e);

/* The usual method that this one is a single slip away from, or NULL. */
const char *field_method_meant(struct slice method);
/* Whether its writer seems to expect wildcards or variables. */
bool field_is_pattern(struct slice path_prefix);
