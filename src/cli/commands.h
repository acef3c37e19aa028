/* The commands that `airlock` carries out by itself. */
#pragma once

#include "command/cli.h"

extern const struct cli_command allow_command;
extern const struct cli_command audit_command;
extern const struct cli_command doctor_command;
extern const struct cli_command kept_list_command;
extern const struct cli_command kept_rm_command;
extern const struct cli_command mcp_command;
extern const struct cli_command policy_check_command;
extern const struct cli_command policy_explain_command;
extern const struct cli_command policy_schema_command;
extern const struct cli_command policy_set_command;
extern const struct cli_command postgres_add_command;
extern const struct cli_command postgres_rm_command;
extern const struct cli_command ps_command;
extern const struct cli_command sandbox_run_command;
extern const struct cli_command secret_set_command;
extern const struct cli_command secret_list_command;
extern const struct cli_command secret_rm_command;
extern const struct cli_command secret_check_command;
extern const struct cli_command secret_grant_command;
extern const struct cli_command secret_ungrant_command;
extern const struct cli_command secret_grants_command;
extern const struct cli_command secret_rotate_key_command;
