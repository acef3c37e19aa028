/* A parsed JSON text can take 80 times its size, so each is weighed first. */
#pragma once

#include "base/slice.h"

/*
 * About the most memory, in bytes, that jansson needs for text, valid or not.
 */
size_t json_weight(struct slice text);
