/*
 * Setting, removing and listing a tenant's secrets: the requests of
 * wire/vault.h whose fields are still to be read, and are not trusted.
 */
#pragma once

#include "base/buf.h"
#include "base/reader.h"
#include "vault/safe.h"

/*
 * On success changed->row lists the secret as it is and as it was, by name and
 * id. The caller zeroes *changed first, and finishes it whatever happens.
 */
MUST_CHECK int manage_set(struct safe *s, const char *tenant,
			  struct reader *fields, struct entry *changed,
			  struct err *e);
MUST_CHECK int manage_create(struct safe *s, const char *tenant,
			     struct reader *fields, struct entry *changed,
			     struct err *e);
MUST_CHECK int manage_set_source(struct safe *s, const char *tenant,
				 struct reader *fields, struct entry *changed,
				 struct err *e);
MUST_CHECK int manage_rotate_source(struct safe *s, const char *tenant,
				    struct reader *fields,
				    struct entry *changed, struct err *e);
MUST_CHECK int manage_create_source(struct safe *s, const char *tenant,
				    struct reader *fields,
				    struct entry *changed, struct err *e);
MUST_CHECK int manage_rotate(struct safe *s, const char *tenant,
			     struct reader *fields, struct entry *changed,
			     struct err *e);
MUST_CHECK int manage_remove(struct safe *s, const char *tenant,
			     struct reader *fields, struct entry *changed,
			     struct err *e);

/* ERR_NOT_FOUND if there is no such secret. */
MUST_CHECK int manage_find(struct safe *s, const char *tenant,
			   struct slice reference, struct entry *out,
			   struct err *e);

/* These append one row of the answer to VAULT_LIST, and all of them. */
void manage_describe(const struct secret_row *row, bool damaged,
		     struct buf *out);
MUST_CHECK int manage_list(struct safe *s, const char *tenant, struct buf *out,
			   struct err *e);
