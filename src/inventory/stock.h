/* What each finding is called in the vault, and putting it there. */
#pragma once

#include "command/cli.h"
#include "command/imports.h"
#include "inventory/finding.h"
#include "sandbox/vault.h"

struct stock {
	struct vault_access vault;
	int home;
	const char *folder; /* that was searched */
	struct buf listing; /* the vault's */
	struct imports imports;
};

/* Fills in the rest of a stock that has its vault, home and folder. */
MUST_CHECK int stock_load(struct stock *s, struct err *e);
void stock_fini(struct stock *s);

/*
 * Gives each FOUND_VALUE the name that it was imported under, or else one that
 * is free. Equal values share a name.
 */
void stock_name(const struct stock *s, struct findings *found);

/*
 * Stores the named findings that the choices pick: "all", or a secret's name or
 * a key, with =NAME to rename it. Nothing is stored unless every choice is
 * good, and no secret is replaced but by what was imported as it before. The
 * caller has held imports_lock() since before loading. Reports on each.
 */
MUST_CHECK int stock_import(struct stock *s, struct findings *found,
			    struct cli_list choices, struct buf *report,
			    struct err *e);
