#include "base/filter_gen.h"

#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>

/* The last call of Linux 6.1. Review those that follow before raising it. */
#define LAST_REVIEWED_CALL 450
#define OPTIMIZE_AS_TREE 2

/* Jumps are relative, so this may stand before any program. */
static const struct sock_filter refuse_unreviewed[] = {
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, LAST_REVIEWED_CALL, 0, 1),
	BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
};

static void check(int result, const char *what)
{
	if (result < 0)
		errx(1, "%s: %s", what, strerror(-result));
}

static void add_rule(scmp_filter_ctx filter, const struct filter_rule *rule)
{
	unsigned tests = 0;

	while (tests < ARRAY_LEN(rule->tests) && rule->tests[tests].op != 0)
		tests++;
	check(seccomp_rule_add_array(filter, rule->action, rule->call, tests,
				     rule->tests),
	      "add a rule");
}

static void print_instruction(const struct sock_filter *i)
{
	printf("\t{%#x, %u, %u, %#x},\n", i->code, i->jt, i->jf, i->k);
}

static void print_program(scmp_filter_ctx filter)
{
	struct sock_filter instruction;
	FILE *program = tmpfile();

	if (program == NULL)
		err(1, "make a temporary file");
	check(seccomp_export_bpf(filter, fileno(program)), "compile");
	if (fseek(program, 0, SEEK_SET) < 0)
		err(1, "rewind the program");
	while (fread(&instruction, sizeof(instruction), 1, program) == 1)
		print_instruction(&instruction);
	fclose(program);
}

void filter_print(const char *name, uint32_t otherwise,
		  const struct filter_rule *rules, size_t count)
{
	scmp_filter_ctx filter = seccomp_init(otherwise);

	if (filter == NULL)
		errx(1, "cannot start a filter");
	check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH,
			       SCMP_ACT_KILL_PROCESS),
	      "refuse other architectures");
	check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE,
			       OPTIMIZE_AS_TREE),
	      "optimise");
	for (size_t i = 0; i < count; i++)
		add_rule(filter, &rules[i]);

	printf("static const struct sock_filter %s[] = {\n", name);
	for (size_t i = 0; i < ARRAY_LEN(refuse_unreviewed); i++)
		print_instruction(&refuse_unreviewed[i]);
	print_program(filter);
	printf("};\n");
	seccomp_release(filter);
}
