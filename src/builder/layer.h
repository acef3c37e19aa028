/*
 * An unpacked layer: a folder with the list of its entries, and its files under
 * their numbers in that list. The files have their owners, modes and times, so
 * that a folder form is made of hard links to them.
 */
#pragma once

#include "builder/tree.h"
#include "builder/unpack.h"
#include "image/template.h"

#define LAYER_NUMBER_SIZE sizeof("4294967295")

/* Unpacks an archive into an empty folder. */
MUST_CHECK int layer_unpack(int archive, int layer,
			    const struct template_owner *owner,
			    struct allowance *allowance, struct err *e);

MUST_CHECK int layer_apply(int layer, struct tree *t, struct err *e);

const char *layer_file_name(uint32_t number,
			    char out[static LAYER_NUMBER_SIZE]);
/* Opens a file of the tree that has no text. Returns its descriptor. */
MUST_CHECK int layer_open_file(const struct node *file, struct err *e);
