/* The commands that airlock-client carries out. */
#pragma once

#include "command/cli.h"

extern const struct cli_command sandbox_create_command;
extern const struct cli_command sandbox_list_command;
extern const struct cli_command sandbox_exec_command;
extern const struct cli_command sandbox_shell_command;
extern const struct cli_command sandbox_cp_command;
extern const struct cli_command sandbox_logs_command;
extern const struct cli_command sandbox_rm_command;
