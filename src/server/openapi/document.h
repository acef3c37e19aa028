/* The OpenAPI document, which the build assembles from the fragments here. */
#pragma once

#include "base/slice.h"

extern const struct slice openapi_document;
