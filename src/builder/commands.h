/* The commands that airlock-builder carries out. */
#pragma once

#include "command/cli.h"

extern const struct cli_command template_import_command __attribute__((weak));
extern const struct cli_command template_pull_command __attribute__((weak));
extern const struct cli_command template_build_command __attribute__((weak));
extern const struct cli_command template_list_command __attribute__((weak));
extern const struct cli_command template_rm_command __attribute__((weak));
extern const struct cli_command template_prune_command __attribute__((weak));
extern const struct cli_command kernel_install_command __attribute__((weak));
