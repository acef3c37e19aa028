/*
 * Credential rules for stand-ins that went out without their secrets. A guest
 * can send any stand-in anywhere, so none is added without the operator's word.
 */
#pragma once

#include "command/cli.h"
#include "command/imports.h"
#include "learn/usage.h"

/*
 * Adds the rules that the approvals, each SECRET@HOST[#N], name. Describes the
 * others on standard error. After a failure p may only be freed.
 */
MUST_CHECK int approve_proposals(const struct usage *u,
				 struct cli_list approvals,
				 const struct imports *imports,
				 struct policy *p, struct err *e);
