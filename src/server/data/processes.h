/* The commands that a sandbox runs. */
#pragma once

#include "wire/resident.h"

/* The API's word for how a command ended. */
const char *process_exit_name(const struct resident_exit *exit);
