/* An AWS access key, as one secret holds it. Distrusts the value. */
#pragma once

#include "base/arena.h"
#include "base/err.h"

/* Every part is printable ASCII without spaces. A zeroed key is empty. */
struct aws_key {
	struct slice id, secret;
	struct slice token;	 /* empty unless the key is a session's */
	struct slice expiration; /* as it was written; may be empty */
	struct arena arena;	 /* holds them all */
};

/*
 * Reads ID:SECRET[:TOKEN], or the JSON that a credential_process prints. An
 * error quotes none of it. Either way, *out is then for aws_key_fini().
 */
MUST_CHECK int aws_key_parse(struct slice value, struct aws_key *out,
			     struct err *e);
/* Wipes and empties the key. */
void aws_key_fini(struct aws_key *k);
