/* The entry point of a harness, called by libFuzzer or by replay.c. */
#pragma once

#include "base/cdefs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
