/*
 * Folders for work under way. One is removed by its maker or, if that has died,
 * by whoever next stages something or collects.
 */
#pragma once

#include "base/err.h"

struct staging {
	int area; /* holds them all; -1 if there is none */
	int fd;
	char name[sizeof("0123456789abcdef")];
};

#define STAGING_NONE                                                           \
	{                                                                      \
		.area = -1, .fd = -1                                           \
	}

MUST_CHECK int staging_begin(int shelf, struct staging *out, struct err *e);
void staging_end(struct staging *s);

/* Opens a folder if nobody holds it, and keeps all others out. Or -1. */
MUST_CHECK int staging_claim(int dir, const char *name);
