/*
 * For a table with many columns, named as the members of its struct. They are
 * listed once, as X(TEXT, name) or X(INT, name), and these stand for X.
 */
#pragma once

#include "store/db.h"

/* The first three each follow something else in a list. */
#define COLUMN_NAME(type, name) ", " #name
#define COLUMN_NULL(type, name) ", NULL"
#define COLUMN_DEFINITION(type, name) ", " #name COLUMN_TYPE_##type
#define COLUMN_TYPE_TEXT " TEXT"
#define COLUMN_TYPE_INT " BIGINT NOT NULL"

/* From the struct at r to a statement's values. */
#define COLUMN_VALUE(type, name) DB_##type(r->name),

/* From a result's values at v, which moves on, to the struct at r. */
#define COLUMN_READ(type, name) r->name = COLUMN_READ_##type(r->name);
#define COLUMN_READ_TEXT(member) v++->text
#define COLUMN_READ_INT(member) (__typeof__(member))v++->number
