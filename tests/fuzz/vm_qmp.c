/* Any bytes from QEMU's monitor: a call ends, and no text bites. */
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "runtime/vm/qmp.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct vmm vmm = {.name = "QEMU"};
	struct vm vm = {
		.base.pidfd = -1, .vmm = &vmm, .signals = -1, .console.fd = -1};
	struct slice answer;
	struct err e = {0};
	int ends[2];

	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	REQUIRE(write(ends[1], data, MIN(size, 4 * QMP_LINE_MAX)) >= 0);
	shutdown(ends[1], SHUT_WR);
	vm.control = ends[0];
	vm_allow(&vm, 60000);
	if (qmp_call(&vm, "ask", "", -1, &answer, &e) == 0)
		REQUIRE(qmp_member(answer, "status").len < answer.len);
	for (const char *c = e.text; *c != '\0'; c++)
		REQUIRE((uint8_t)*c >= ' ');
	buf_fini(&vm.heard);
	close(ends[0]);
	close(ends[1]);
	return 0;
}
