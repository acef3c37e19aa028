/*
 * Where each secret that `airlock inventory --import` stored was found. The
 * list is a file in the state folder, and holds no value.
 */
#pragma once

#include "base/arena.h"
#include "base/err.h"

struct import {
	struct import *next;
	const char *secret;
	const char *file; /* a real path; empty for the environment */
	const char *key;  /* the variable or setting */
};

struct imports {
	struct import *first;
	struct arena arena;
};

/* *out starts zeroed, and needs imports_fini() whatever the result. */
MUST_CHECK int imports_load(int home, struct imports *out, struct err *e);
MUST_CHECK int imports_parse(struct slice text, struct imports *out,
			     struct err *e);
void imports_fini(struct imports *list);

/* The secret that was imported from there, or NULL. */
const char *imports_find(const struct imports *list, const char *file,
			 const char *key);

/* Copies the row, in place of any for the same file and key. */
void imports_put(struct imports *list, const struct import *row);
void imports_forget(struct imports *list, const char *secret);

/* Returns a descriptor to hold from before loading until after saving. */
MUST_CHECK int imports_lock(int home, struct err *e);
MUST_CHECK int imports_save(int home, const struct imports *list,
			    struct err *e);
