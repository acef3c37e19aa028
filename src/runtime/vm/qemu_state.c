/*
 * A migration would read every page of the memory, and so fill the host's cache
 * with the holes of a mapped file. Instead QEMU saves the devices alone, by a
 * command that it has for Xen, and we read the pages that have changed. What it
 * saved goes back as a migration, over the memory that it has mapped.
 */
#include "runtime/vm/qemu_state.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "runtime/birth.h"
#include "runtime/vm/pages.h"
#include "runtime/vm/qmp.h"
#include "runtime/vm/sparse.h"

#define SOCKET_NAME "state"
#define ADDRESS_DIGITS_MOST 15

int qemu_freeze(struct vm *vm, bool frozen, struct err *e)
{
	return qmp_call(vm, frozen ? "stop" : "cont", "", -1, NULL, e);
}

/* It says "Host virtual address for 0x0 (microvm.ram) is 0x7f0000000000". */
static int find_memory(struct vm *vm, uint64_t *address, struct err *e)
{
	struct slice answer;
	size_t digits = 0;

	if (qmp_call(vm, "human-monitor-command",
		     "\"command-line\":\"gpa2hva 0\"", -1, &answer, e) < 0)
		return -1;

	struct slice text = qmp_member(answer, "return");
	slice_cut(&text, '(');
	if (slice_eq(slice_cut(&text, 'x'), S(QEMU_RAM ") is 0")))
		for (int n; digits < MIN(text.len, ADDRESS_DIGITS_MOST) &&
			    (n = text_hex_digit(text.ptr[digits])) >= 0;
		     digits++)
			*address = *address << 4 | (unsigned)n;
	if (digits == 0 || *address % (unsigned)getpagesize() != 0)
		return err_set(e, ERR_INVALID,
			       "QEMU did not say where the memory is");
	return 0;
}

int qemu_save(struct vm *vm, int memory, struct buf *machine, struct err *e)
{
	uint64_t address = 0, size = vm->stamp.ram_mib * MIB;
	bool blank = vm->memory < 0;

	if (qmp_call(vm, "xen-save-devices-state",
		     "\"filename\":\"/" VM_STATE "\",\"live\":false", -1, NULL,
		     e) < 0 ||
	    vm_read_state(vm, machine, e) < 0 ||
	    find_memory(vm, &address, e) < 0)
		return -1;
	if ((blank ? ftruncate(memory, (off_t)size)
		   : sparse_copy(vm->memory, memory, size)) < 0)
		return err_sys(e, "copy the memory");

	AUTO(closep) int process = vm_open_process(vm, e);
	return process < 0
		       ? -1
		       : pages_save(process, address, size, memory, blank, e);
}

/* Returns our end. */
static int lend_socket(struct vm *vm, struct err *e)
{
	AUTO(closep) int ours = -1;
	AUTO(closep) int theirs = -1;

	if (birth_pair(SOCK_STREAM, &ours, &theirs, e) < 0 ||
	    qmp_call(vm, "getfd", "\"fdname\":\"" SOCKET_NAME "\"", theirs,
		     NULL, e) < 0)
		return -1;
	return TAKE_FD(ours);
}

static int await_migration(struct vm *vm, struct err *e)
{
	for (;;) {
		struct slice answer;

		if (qmp_call(vm, "query-migrate", "", -1, &answer, e) < 0)
			return -1;

		struct slice status = qmp_member(answer, "status");
		if (slice_eq(status, S("completed")))
			return 0;
		if (slice_eq(status, S("failed")))
			return err_set(e, ERR_FAILED,
				       "QEMU could not load the snapshot");
		if (vm_wait(vm, -1, e) < 0)
			return -1;
	}
}

static int transmit(struct vm *vm, int socket, struct slice state,
		    struct err *e)
{
	while (state.len > 0) {
		ssize_t n = send(socket, state.ptr, state.len,
				 MSG_DONTWAIT | MSG_NOSIGNAL);

		if (n >= 0)
			state = slice_skip(state, (size_t)n);
		else if (errno != EAGAIN)
			return 0; /* its monitor tells why it hung up */
		else if (vm_wait_room(vm, socket, e) < 0)
			return -1;
	}
	return 0;
}

int qemu_load(struct vm *vm, struct err *e)
{
	AUTO(buf_fini) struct buf state = buf_new(VM_MACHINE_MAX);

	if (fd_read_all(vm->machine, &state, e) < 0)
		return err_wrap(e, "the snapshot's " CAPTURE_MACHINE);

	AUTO(closep) int socket = lend_socket(vm, e);
	if (socket < 0 || stamp_check_version(&vm->saved, &vm->stamp, e) < 0 ||
	    qmp_call(vm, "migrate-incoming", "\"uri\":\"fd:" SOCKET_NAME "\"",
		     -1, NULL, e) < 0 ||
	    transmit(vm, socket, buf_slice(&state), e) < 0)
		return -1;
	closep(&socket);
	return await_migration(vm, e) < 0 ? -1 : qemu_freeze(vm, false, e);
}
