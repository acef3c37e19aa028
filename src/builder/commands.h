/* The commands that airlock-builder carries out. */
#pragma once

#include "command/cli.h"

extern const struct cli_command template_import_command;
extern const struct cli_command template_pull_command;
extern const struct cli_command template_build_command;
extern const struct cli_command template_list_command;
extern const struct cli_command template_rm_command;
extern const struct cli_command template_prune_command;
extern const struct cli_command kernel_install_command;
