/* The commands of `airlock store`. */
#pragma once

#include "command/cli.h"

/* A backup or a restore is done, but for what it has named. */
#define EXIT_INCOMPLETE 3

extern const struct cli_command store_check_command, store_move_command;
extern const struct cli_command store_backup_command, store_restore_command;
