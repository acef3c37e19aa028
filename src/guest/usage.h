/* What the sandbox's processes use, by /proc. They choose their own names. */
#pragma once

#include "wire/guest.h"

/* What cannot be read counts as nothing. */
struct guest_usage usage_measure(void);

/* These add the text of one /proc/PID/stat, and one line of /proc/net/tcp. */
void usage_add_process(struct guest_usage *u, struct slice stat);
void usage_add_socket(struct guest_usage *u, struct slice line);
