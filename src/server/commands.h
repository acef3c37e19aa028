/* The commands that airlock-server carries out. */
#pragma once

#include "command/cli.h"

extern const struct cli_command serve_command;
extern const struct cli_command key_create_command;
extern const struct cli_command key_list_command;
extern const struct cli_command key_set_command;
extern const struct cli_command key_revoke_command;
extern const struct cli_command key_webhook_secret_command;
extern const struct cli_command tenant_set_command;
extern const struct cli_command tenant_list_command;
extern const struct cli_command e2b_env_command;
