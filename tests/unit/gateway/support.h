/* What the gateway's unit tests share. */
#pragma once

#include "unit/http/fields.h"
#include "unit/policy/fixture.h"

#define API "api.example.com"
#define OTHER "other.example.com"
#define ADDRESS "203.0.113.7"

static inline struct host host_of(const char *text)
{
	return endpoint_of(text).host;
}
