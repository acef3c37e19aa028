/* The runtime that shares the host's kernel. docs/sandbox.md describes it. */
#pragma once

#include "runtime/runtime.h"

extern const struct runtime_ops namespace_runtime;
