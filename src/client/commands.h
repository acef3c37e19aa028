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
extern const struct cli_command sandbox_pause_command;
extern const struct cli_command sandbox_suspend_command;
extern const struct cli_command sandbox_wake_command;
extern const struct cli_command sandbox_resume_command;
extern const struct cli_command sandbox_stop_command;
extern const struct cli_command sandbox_kill_command;
extern const struct cli_command sandbox_start_command;
extern const struct cli_command sandbox_restore_command;
extern const struct cli_command sandbox_checkpoint_command;
extern const struct cli_command sandbox_schedule_command;
extern const struct cli_command sandbox_snapshots_command;
extern const struct cli_command sandbox_rollback_command;
extern const struct cli_command sandbox_fork_command;
extern const struct cli_command sandbox_rm_snapshot_command;
