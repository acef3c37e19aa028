/* The commands of `airlock store`. */
#pragma once

#include "command/cli.h"

extern const struct cli_command store_check_command, store_move_command;
extern const struct cli_command store_backup_command, store_restore_command;
