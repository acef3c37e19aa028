/* Notes where a request carries the stand-ins of secrets. Distrusts it. */
#pragma once

#include "http/msg.h"

/*
 * The list of audit/stand_in.h, in the head's arena. Of what surrounds a
 * stand-in it keeps only a scheme such as "Bearer ", or a user's name.
 */
struct slice stand_ins_find(struct http_msg *head, bool tls);
