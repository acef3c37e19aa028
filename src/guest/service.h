/*
 * Services: functions that the guest's forked child runs in place of a program.
 * One starts as a command would (its user, folder, environment and signals;
 * descriptors 0 to 2 and no others), and what it returns is its exit status.
 * It leaves by _exit(), so stdio is not flushed. It must not touch the loop.
 */
#pragma once

#include "wire/guest.h"

/* argv[0] is the service's name, and argv ends with NULL. */
typedef int service_main(char *const argv[]);

/* NULL if there is none of that name. */
service_main *service_find(const char *name);

/*
 * GUEST_SERVICE_EXPORT, _SAVE and _RESTORE. They keep the guest's own ids,
 * whatever user is named, and they alone have SERVICE_UPPER_FD: the upper
 * folder of the root's overlay. Over a root that has none, the first is not
 * started.
 */
#define SERVICE_UPPER_FD 4
int export_main(char *const argv[]);
int save_main(char *const argv[]);
int restore_main(char *const argv[]);
/* GUEST_SERVICE_VIEW, which is of the same kind. */
int view_main(char *const argv[]);
