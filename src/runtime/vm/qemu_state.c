/* The state goes to and from QEMU as a migration, on a socket of our making. */
#include "runtime/vm/qemu_state.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "runtime/birth.h"
#include "runtime/vm/migration.h"
#include "runtime/vm/qmp.h"

#define SOCKET_NAME "state"
#define RUN_MAX (256 * KIB)
#define READ_BYTES (256 * KIB)
#define UNLIMITED "\"max-bandwidth\":1099511627776"

struct saving {
	struct migration migration;
	int memory;
	struct buf run; /* neighbouring pages that are yet to be written */
	uint64_t run_offset;
};

int qemu_freeze(struct vm *vm, bool frozen, struct err *e)
{
	return qmp_call(vm, frozen ? "stop" : "cont", "", -1, NULL, e);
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

static int start_migration(struct vm *vm, const char *command, struct err *e)
{
	return qmp_call(vm, command, "\"uri\":\"fd:" SOCKET_NAME "\"", -1, NULL,
			e);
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
				       "QEMU could not move its state");
		if (vm_wait(vm, -1, e) < 0)
			return -1;
	}
}

static int write_run(struct saving *s, struct err *e)
{
	if (lseek(s->memory, (off_t)s->run_offset, SEEK_SET) < 0)
		return err_sys(e, "write the memory");
	if (fd_write_all(s->memory, buf_slice(&s->run), e) < 0)
		return err_wrap(e, "the memory");
	buf_clear(&s->run);
	return 0;
}

static int on_page(struct migration *m, uint64_t offset, struct slice page,
		   struct err *e)
{
	struct saving *s = CONTAINER_OF(m, struct saving, migration);
	size_t len = buf_len(&s->run);

	if (offset != s->run_offset + len || len == RUN_MAX) {
		if (write_run(s, e) < 0)
			return -1;
		s->run_offset = offset;
	}
	buf_put(&s->run, page);
	return 0;
}

static void saving_fini(struct saving *s)
{
	buf_fini(&s->run);
}

static int receive(struct vm *vm, int socket, struct saving *s, struct err *e)
{
	AUTO(buf_fini) struct buf in = buf_new(READ_BYTES + MIGRATION_ITEM_MAX);

	for (ssize_t n = -1; n != 0;) {
		if (vm_wait(vm, socket, e) < 0)
			return -1;
		n = recv(socket, buf_reserve(&in, READ_BYTES), READ_BYTES,
			 MSG_DONTWAIT);
		if (n < 0 && errno != EAGAIN)
			return err_sys(e, "read QEMU's state");
		buf_commit(&in, (size_t)MAX(n, 0));
		if (migration_take(&s->migration, &in, e) < 0)
			return -1;
	}
	if (!migration_is_whole(&s->migration))
		return err_set(e, ERR_FAILED, "QEMU's state was cut short");
	return write_run(s, e);
}

/* A migration that ended after the machine ran again would stop it. */
static void abandon(struct vm *vm, int *socket)
{
	struct err ignored;

	closep(socket);
	vm_allow(vm, 0);
	(void)await_migration(vm, &ignored);
}

int qemu_save(struct vm *vm, int memory, struct buf *machine, struct err *e)
{
	AUTO(saving_fini)
	struct saving s = {
		.migration = {vm->stamp.ram_mib * MIB, machine, on_page},
		.memory = memory,
		.run = buf_new(RUN_MAX),
	};
	AUTO(closep) int socket = lend_socket(vm, e);

	if (socket < 0 ||
	    qmp_call(vm, "migrate-set-parameters", UNLIMITED, -1, NULL, e) <
		    0 ||
	    start_migration(vm, "migrate", e) < 0)
		return -1;
	if (ftruncate(memory, (off_t)s.migration.ram_bytes) < 0)
		err_fill_sys(e, "write the memory");
	else if (receive(vm, socket, &s, e) == 0)
		return await_migration(vm, e);
	abandon(vm, &socket);
	return -1;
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
			return 0; /* it has all that it needs, or says why not
				   */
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
	    start_migration(vm, "migrate-incoming", e) < 0 ||
	    transmit(vm, socket, buf_slice(&state), e) < 0)
		return -1;
	closep(&socket);
	return await_migration(vm, e) < 0 ? -1 : qemu_freeze(vm, false, e);
}
