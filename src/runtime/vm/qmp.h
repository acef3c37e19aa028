/* QEMU's monitor, on vm->control. Nothing that it says is trusted. */
#pragma once

#include "runtime/vm/vm.h"

#define QMP_LINE_MAX (8 * KIB)

/*
 * Sends a command, with the members of its arguments as JSON and a descriptor
 * unless that is -1, and waits for success. The first call learns the version.
 * *answer, unless that is NULL, is good until the next.
 */
MUST_CHECK int qmp_call(struct vm *vm, const char *command,
			const char *arguments, int fd, struct slice *answer,
			struct err *e);

enum qmp_line {
	QMP_OTHER, /* an event */
	QMP_GREETING,
	QMP_RETURN,
	QMP_ERROR,
};

enum qmp_line qmp_classify(struct slice line);

/* The first member of that name, a number or a string without its quotes. */
struct slice qmp_member(struct slice line, const char *name);
