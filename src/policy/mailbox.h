/*
 * Mail addresses, in the one form that every server reads alike, and the
 * patterns that cover them. Distrusts the text. Case does not count.
 */
#pragma once

#include "base/slice.h"

#define MAILBOX_LEN 254 /* RFC 5321, 4.5.3.1.3 */

/*
 * Why this is not a plain NAME@DOMAIN, as a phrase; or NULL. Refuses whatever a
 * server might deliver to somewhere other than that domain.
 */
const char *mailbox_flaw(struct slice address);

/* The same for a pattern: an address, *@DOMAIN, *@*.DOMAIN or *. */
const char *mailbox_pattern_flaw(struct slice pattern);

/* Whether a pattern covers an address or a pattern. Neither may have a flaw. */
bool mailbox_covers(struct slice pattern, struct slice inner);
