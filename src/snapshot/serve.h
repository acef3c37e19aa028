/* The program's two faces: calls from our other programs, and commands. */
#pragma once

#include "command/cli.h"
#include "snapshot/depot.h"

/* Answers the request of wire/snapshot.h. Returns the exit status. */
int serve_call(const char *caller_pid);

/*
 * Opens the depot, and unlocks it if asked. The process is then past dumping
 * core, running programs and using the network.
 */
MUST_CHECK int serve_enter(struct depot *d, const struct vault_access *access,
			   bool unlock, struct err *e);

extern const struct cli_command snapshot_list_command;
extern const struct cli_command snapshot_verify_command;
extern const struct cli_command snapshot_export_command;
extern const struct cli_command snapshot_rm_command;
extern const struct cli_command snapshot_collect_command;
