#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "cli/doctor.h"
#include "runtime/choice.h"
#include "runtime/firecracker/firecracker.h"
#include "runtime/kvm.h"
#include "runtime/vm/disk.h"
#include "runtime/vm/qemu.h"

static enum verdict ok(struct buf *detail, const char *text)
{
	buf_str(detail, text);
	return VERDICT_OK;
}

static enum verdict limited(struct buf *detail, const char *text)
{
	buf_str(detail, text);
	return VERDICT_LIMITED;
}

static struct runtime_machine machine_of(const struct settings *s)
{
	return (struct runtime_machine){&s->home, s->firecracker, s->emulate,
					s->boot_timeout_ms};
}

enum verdict check_subids(UNUSED struct settings *s, struct buf *detail)
{
	struct ids ids;
	struct err e;

	if (ids_for_sandbox(&(struct runtime_shape){.user = "root"}, &ids, &e) <
	    0)
		return limited(detail, e.text);
	if (ids.count > 1)
		return ok(detail,
			  "a sandbox has a range of ids, so sudo works");
	return limited(
		detail,
		"the namespace runtime has one id, so no sudo: install uidmap, and give this user 65536 ids in /etc/subuid and /etc/subgid");
}

enum verdict check_templates(struct settings *s, struct buf *detail)
{
	AUTO(freep) struct template_info *list = NULL;
	size_t count = 0;
	struct err e;

	if (template_list(&s->home, NULL, &list, &count, &e) < 0)
		return limited(detail, e.text);
	if (count == 0)
		return limited(
			detail,
			"none but \"host\", which no microVM runs: `airlock template build base`, or `pull` or `import` one");
	buf_printf(detail, "%zu besides \"host\"", count);
	return VERDICT_OK;
}

enum verdict check_guest_kernel(struct settings *s, struct buf *detail)
{
	AUTO(kernel_close) struct kernel kernel = {-1, -1};
	AUTO(buf_fini) struct buf version = buf_new(KIB);
	struct err e;

	if (kernel_open(&s->home, &kernel, &e) < 0 ||
	    file_read(s->home.fd, KERNEL_CURRENT "/" KERNEL_VERSION, &version,
		      &e) < 0)
		return limited(detail, e.text);
	buf_str(detail, "microVMs boot Linux ");
	buf_put(detail, buf_slice(&version));
	return VERDICT_OK;
}

enum verdict check_formatter(UNUSED struct settings *s, struct buf *detail)
{
	char program[PATH_MAX];
	struct err e;

	return disk_find_formatter(program, &e) < 0 ? limited(detail, e.text)
						    : ok(detail, program);
}

enum verdict check_tun(UNUSED struct settings *s, struct buf *detail)
{
	struct err e;

	return tun_reachable(&e) < 0 ? limited(detail, e.text)
				     : ok(detail, "/dev/net/tun opens");
}

enum verdict check_kvm(UNUSED struct settings *s, struct buf *detail)
{
	struct err e;

	if (kvm_reachable(&e) < 0)
		return limited(detail, e.text);
	return ok(detail, "/dev/kvm opens; whether it boots a guest is below");
}

static enum verdict boots(const struct settings *s, const struct vmm *vmm,
			  const char *program, struct buf *detail)
{
	struct runtime_machine machine = machine_of(s);
	struct err e;

	buf_printf(detail, "%s: ", program);
	if (kvm_probe_afresh(vmm, program, &machine, &e) < 0)
		return limited(detail, e.text);
	return ok(detail, "booted a guest on KVM");
}

enum verdict check_qemu(struct settings *s, struct buf *detail)
{
	char program[PATH_MAX];
	struct err e;

	if (qemu_find(program, &e) < 0)
		return limited(detail, e.text);
	if (boots(s, &qemu_kvm_vmm, program, detail) == VERDICT_OK)
		return VERDICT_OK;
	return limited(detail, "\nwith --emulate it needs no KVM, and is slow");
}

enum verdict check_firecracker(struct settings *s, struct buf *detail)
{
	struct runtime_machine machine = machine_of(s);
	struct firecracker_programs programs;
	struct err e;

	if (firecracker_find(&machine, &programs, &e) < 0)
		return limited(detail, e.text);
	return boots(s, &firecracker_vmm, programs.vmm, detail);
}

enum verdict check_auto(struct settings *s, struct buf *detail)
{
	struct runtime_machine machine = machine_of(s);
	struct err why;
	const struct runtime_ops *ops = runtime_strongest(&machine, &why);

	if (ops == NULL) {
		buf_str(detail, why.text);
		return VERDICT_FAILED;
	}
	buf_printf(detail, "runs templates in the %s runtime", ops->name);
	return why.text[0] == '\0'
		       ? VERDICT_OK
		       : limited(detail,
				 ", which shares this machine's kernel");
}
