/*
 * How `airlock run` has airlock-inventory look through what a sandbox will see.
 * The arguments are SCREEN_FLAG, the state folder, and then these words, each
 * with a value. Warnings go to standard error, and the answer to standard
 * output: for each file to mask, u8 enum screen_order, str16 its real path and
 * str32 its content.
 */
#pragma once

#include "base/cdefs.h"

#define SCREEN_PROGRAM "airlock-inventory"
#define SCREEN_FLAG "--screen"

#define SCREEN_MOUNT "mount"	     /* a path to warn of */
#define SCREEN_UNMASK "unmask"	     /* a pattern; before the workspace */
#define SCREEN_WORKSPACE "workspace" /* a real path, to search briefly */
#define SCREEN_WORKSPACE_WHOLE "whole-workspace"

#define SCREEN_ANSWER_MAX (8 * MIB)

enum screen_order {
	SCREEN_REPLACE = 1,
	SCREEN_HIDE,	   /* the content is empty */
	SCREEN_REPOSITORY, /* a folder with a .git or a HEAD; empty too */
};
