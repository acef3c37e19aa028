/* airlock node */
#pragma once

#include "command/cli.h"

extern const struct cli_command node_list_command, node_drain_command;
extern const struct cli_command node_resume_command, node_rm_command;
