#include "runtime/vm/stamp.h"
#include "unit/unit.h"

#define HEAD                                                                   \
	"vmm QEMU\nversion 7.2\nprocessor AMD EPYC (a10f11)\n"                 \
	"template sha256:aa\nlayout 7\n"
#define TAIL "ram_mib 1136\ndisk_bytes 4096\nmemory_bytes 1073741824\npids 0\n"
#define SOUND "airlock machine 1\n" HEAD "cpus 2\n" TAIL

static struct stamp sound(void)
{
	struct stamp s = {0};
	struct err e;

	assert_int_equal(stamp_parse(S(SOUND), &s, &e), 0);
	return s;
}

TEST(it_is_written_as_it_is_read)
{
	AUTO(buf_fini) struct buf text = buf_new(STAMP_MAX);
	struct stamp s = sound();

	stamp_put(&text, &s);
	assert_slice(buf_slice(&text), SOUND);
}

TEST(an_unsound_one_is_refused)
{
	static const char *const cases[][2] = {
		{"", "damaged"},
		{"airlock machine 2\n", "is in format 2"},
		{"airlock machine 1\n" HEAD, "damaged"},
		{"airlock machine 1\n" HEAD "cpus 0\n" TAIL, "damaged"},
		{"airlock machine 1\n" HEAD "cpus 33\n" TAIL, "damaged"},
		{"airlock machine 1\nvmm \033[2J\nversion 1\nprocessor a\n"
		 "template b\nlayout 7\ncpus 2\n" TAIL,
		 "damaged"},
		{SOUND "more 1\n", "damaged"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct stamp s;
		struct err e;

		assert_int_equal(stamp_parse(slice_str(cases[i][0]), &s, &e),
				 -1);
		assert_contains(e.text, cases[i][1]);
	}
}

static void assert_only_the_disk_suits(const struct stamp *here,
				       const char *why)
{
	struct stamp saved = sound();
	struct err e;

	assert_int_equal(stamp_check(&saved, here, false, &e), 0);
	assert_int_equal(stamp_check(&saved, here, true, &e), -1);
	assert_contains(e.text, why);
}

TEST(what_differs_is_named)
{
	const struct stamp saved = sound();
	struct stamp here = saved;
	struct err e;

	assert_int_equal(stamp_check(&saved, &here, true, &e), 0);
	assert_int_equal(stamp_check_version(&saved, &here, &e), 0);

	here.layout++;
	assert_only_the_disk_suits(&here, "block form");
	strcpy(here.processor, "Xeon");
	assert_only_the_disk_suits(&here, "EPYC (a10f11), and this is Xeon");
	strcpy(here.vmm, "firecracker");
	assert_only_the_disk_suits(&here, "by QEMU, and this is firecracker");

	strcpy(here.version, "8.0");
	assert_int_equal(stamp_check_version(&saved, &here, &e), -1);
	assert_contains(e.text, "by QEMU 7.2, and this is 8.0");
	strcpy(here.template, "sha256:bb");
	assert_int_equal(stamp_check(&saved, &here, false, &e), -1);
	assert_contains(e.text, "template sha256:aa, and this is sha256:bb");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_is_written_as_it_is_read),
		cmocka_unit_test(an_unsound_one_is_refused),
		cmocka_unit_test(what_differs_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
