/* What a program prints for the build's own use: see deploy/manual. */
#pragma once

#include "command/cli.h"

#define DESCRIBE_ARGUMENT "--describe-commands"
#define DESCRIBE_MAX MIB

/* Appends a JSON array. Fields have the names that they have in cli.h. */
void cli_describe(const struct cli_command *const *table, size_t count,
		  struct buf *out);
