#include "builder/kernel/modules.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdio.h>

#include "base/log.h"
#include "base/mem.h"
#include "builder/kernel/libarchive.h"
#include "builder/kernel/unpack.h"
#include "runtime/vm/boot.h"

#define MODULES_MAX 64
#define MODULE_BYTES_MAX (64 * MIB)

static const char *const common[] = {"virtio_mmio", "virtio_blk", "virtio_net",
				     "ext4", "overlay"};

static const struct transport {
	const char *list, *driver, *runtime;
} transports[] = {
	{"serial.list", "virtio_console", "qemu"},
	{"vsock.list", "vmw_vsock_virtio_transport", "firecracker"},
};

struct set {
	const struct kernel_module *items[MODULES_MAX];
	size_t n;
};

struct packer {
	const struct kernel_parts *parts;
	struct slice release;
	struct archive *cpio;
	struct set packed;
	/* Of the list in the making. */
	struct set listed;
	struct buf list;
};

static bool set_has(const struct set *s, const struct kernel_module *m)
{
	for (size_t i = 0; i < s->n; i++)
		if (s->items[i] == m)
			return true;
	return false;
}

static int set_add(struct set *s, const struct kernel_module *m, struct err *e)
{
	if (s->n == MODULES_MAX)
		return err_set(e, ERR_LIMIT, "more than %d modules are needed",
			       MODULES_MAX);
	s->items[s->n++] = m;
	return 0;
}

static int put(struct archive *cpio, const char *path, mode_t mode,
	       struct slice content, struct err *e)
{
	struct archive_entry *entry = archive_entry_new();

	REQUIRE(entry != NULL);
	archive_entry_set_pathname(entry, path);
	archive_entry_set_mode(entry, mode);
	archive_entry_set_nlink(entry, 1);
	archive_entry_set_size(entry, (la_int64_t)content.len);

	int result = archive_write_header(cpio, entry);
	archive_entry_free(entry);
	if (result != ARCHIVE_OK ||
	    archive_write_data(cpio, content.ptr, content.len) < 0)
		return archive_failed(cpio, e);
	return 0;
}

static int put_file(struct archive *cpio, const char *name, const char *suffix,
		    struct slice content, struct err *e)
{
	AUTO(freep) char *path = xasprintf(BOOT_MODULES "/%s%s", name, suffix);

	return put(cpio, path, AE_IFREG | 0644, content, e);
}

static struct slice modinfo(struct slice module, struct slice key)
{
	for (struct slice rest = elf_section(module, ".modinfo");
	     rest.len > 0;) {
		struct slice value = slice_cut(&rest, '\0');

		if (slice_eq(slice_cut(&value, '='), key))
			return value;
	}
	return S("");
}

static int unpack_module(const struct packer *p, const struct kernel_module *m,
			 struct buf *out, struct err *e)
{
	if (unpack_stream(m->packed, out, e) < 0)
		return err_wrap(e, "the module %s", m->name);

	struct slice magic = modinfo(buf_slice(out), S("vermagic"));
	struct slice release = slice_cut(&magic, ' ');
	if (!slice_eq(release, p->release))
		return err_set(
			e, ERR_INVALID,
			"the module %s is for Linux \"%.*s\", and the kernel is %.*s",
			m->name, SLICE_FMT(release), SLICE_FMT(p->release));
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MODULES_MAX deep */
static int add(struct packer *p, struct slice name, struct err *e)
{
	const struct kernel_module *m = parts_module(p->parts, name);
	AUTO(buf_fini) struct buf elf = buf_new(MODULE_BYTES_MAX);

	if (m == NULL && !parts_builtin(p->parts, name))
		return err_set(e, ERR_NOT_FOUND,
			       "%.*s is neither a module nor built in",
			       SLICE_FMT(name));
	if (m == NULL || set_has(&p->listed, m))
		return 0;
	if (set_add(&p->listed, m, e) < 0 || unpack_module(p, m, &elf, e) < 0)
		return -1;
	for (struct slice rest = modinfo(buf_slice(&elf), S("depends"));
	     rest.len > 0;)
		if (add(p, slice_cut(&rest, ','), e) < 0)
			return -1;
	buf_printf(&p->list, "%s.ko\n", m->name);
	if (set_has(&p->packed, m))
		return 0;
	if (set_add(&p->packed, m, e) < 0)
		return -1;
	return put_file(p->cpio, m->name, ".ko", buf_slice(&elf), e);
}

static int add_list(struct packer *p, const struct transport *t, struct err *e)
{
	struct slice driver = slice_str(t->driver);

	p->listed.n = 0;
	buf_clear(&p->list);
	for (size_t i = 0; i < ARRAY_LEN(common); i++)
		if (add(p, slice_str(common[i]), e) < 0)
			return -1;
	if (parts_module(p->parts, driver) == NULL &&
	    !parts_builtin(p->parts, driver))
		log_say("this kernel lacks %s, and will not boot on %s",
			t->driver, t->runtime);
	else if (add(p, driver, e) < 0)
		return -1;
	if (p->list.bad)
		return err_set(e, ERR_LIMIT, "the modules' names are too long");
	return put_file(p->cpio, t->list, "", buf_slice(&p->list), e);
}

static la_ssize_t on_write(struct archive *a, void *out, const void *data,
			   size_t len)
{
	buf_put(out, slice_of(data, len));
	if (!((struct buf *)out)->bad)
		return (la_ssize_t)len;
	archive_set_error(a, 0, "the modules are too large");
	return -1;
}

int modules_pack(const struct kernel_parts *parts, struct slice release,
		 struct buf *out, struct err *e)
{
	AUTO(archive_freep) struct archive *cpio = archive_write_new();
	char list[4 * KIB];
	struct packer p = {parts, release, cpio,
			   .list = buf_over(list, sizeof(list))};

	if (parts->modules == NULL)
		return 0;
	REQUIRE(cpio != NULL);
	if (archive_write_set_format_cpio_newc(cpio) != ARCHIVE_OK ||
	    archive_write_open(cpio, out, NULL, on_write, NULL) != ARCHIVE_OK)
		return archive_failed(cpio, e);
	if (put(cpio, BOOT_MODULES, AE_IFDIR | 0755, S(""), e) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(transports); i++)
		if (add_list(&p, &transports[i], e) < 0)
			return -1;
	return archive_write_close(cpio) == ARCHIVE_OK
		       ? 0
		       : archive_failed(cpio, e);
}
