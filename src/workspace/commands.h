/* airlock workspace */
#pragma once

#include "command/cli.h"

extern const struct cli_command workspace_list_command, workspace_apply_command,
	workspace_held_command, workspace_discard_command;
