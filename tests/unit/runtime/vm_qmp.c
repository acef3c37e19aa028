#include <sys/socket.h>
#include <unistd.h>

#include "runtime/vm/qmp.h"
#include "unit/unit.h"

#define DONE "{\"return\": {}}\r\n"
#define GREETING                                                               \
	"{\"QMP\": {\"version\": {\"qemu\": "                                  \
	"{\"micro\": 22, \"minor\": 2, \"major\": 7}}}}\r\n" DONE
#define EVENT "{\"timestamp\": {\"seconds\": 1}, \"event\": \"STOP\"}\r\n"

static struct vm vm;
static int qemu;

static int set_up(UNUSED void **state)
{
	static const struct vmm vmm = {.name = "QEMU"};
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	vm = (struct vm){.base.pidfd = -1,
			 .vmm = &vmm,
			 .signals = -1,
			 .console.fd = -1,
			 .control = ends[0]};
	qemu = ends[1];
	return 0;
}

static int tear_down(UNUSED void **state)
{
	buf_fini(&vm.heard);
	close(vm.control);
	return close(qemu);
}

/* QEMU has said this by the time that it is asked. */
static int call(const char *said, struct slice *answer, struct err *e)
{
	assert_int_equal(write(qemu, said, strlen(said)), strlen(said));
	vm_allow(&vm, said[0] != '\0' ? 60000 : 1);
	return qmp_call(&vm, "ask", "", -1, answer, e);
}

TEST(events_and_late_answers_are_passed_over)
{
	struct slice answer;
	struct err e;

	assert_int_equal(call(GREETING EVENT DONE, NULL, &e), 0);
	assert_string_equal(vm.stamp.version, "7.2");
	assert_int_equal(call("", NULL, &e), -1);
	assert_int_equal(e.code, ERR_TIMEOUT);
	assert_int_equal(call("{\"error\": {\"desc\": \"late\"}}\r\n"
			      "{\"return\": {\"status\": \"active\"}}\r\n",
			      &answer, &e),
			 0);
	assert_slice(qmp_member(answer, "status"), "active");
}

TEST(a_complaint_is_made_safe)
{
	struct err e;

	assert_int_equal(call(GREETING
			      "{\"error\": {\"desc\": \"no\033[2J\"}}\n",
			      NULL, &e),
			 -1);
	assert_string_equal(e.text, "QEMU: ask: no\\x1b[2J");
}

TEST(a_line_with_no_end_is_refused)
{
	AUTO(freep) char *flood = xasprintf("%*s", (int)QMP_LINE_MAX + 1, "");
	struct err e;

	assert_int_equal(call(flood, NULL, &e), -1);
	assert_int_equal(e.code, ERR_LIMIT);
}

#define WITH_QEMU(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_QEMU(events_and_late_answers_are_passed_over),
		WITH_QEMU(a_complaint_is_made_safe),
		WITH_QEMU(a_line_with_no_end_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
