/* FORMAT and its version, then a line "NAME VALUE" for each field, in order. */
#include "runtime/vm/stamp.h"

#include <inttypes.h>
#include <stdio.h>

#include "runtime/vm/disk.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#define FORMAT "airlock machine "
#define VERSION 1

#define FIELD(name) #name, offsetof(struct stamp, name)

static const struct field {
	const char *name;
	size_t offset;
	uint64_t least, most; /* of a number; both 0 for a text */
} fields[] = {
	{FIELD(vmm)},
	{FIELD(version)},
	{FIELD(processor)},
	{FIELD(template)},
	{FIELD(layout), 0, UINT64_MAX},
	{FIELD(cpus), 1, STAMP_CPUS_MOST},
	{FIELD(ram_mib), 1, 2 * STAMP_MEMORY_MOST / MIB},
	{FIELD(disk_bytes), 1, 2 * DISK_ROOM_MOST},
	{FIELD(memory_bytes), 1, STAMP_MEMORY_MOST},
	{FIELD(pids), 0, UINT32_MAX},
};

static bool is_printable(uint8_t c)
{
	return c >= ' ' && c <= '~';
}

void stamp_put(struct buf *out, const struct stamp *s)
{
	buf_printf(out, FORMAT "%d\n", VERSION);
	for (const struct field *f = fields; f < fields + ARRAY_LEN(fields);
	     f++) {
		const void *value = (const char *)s + f->offset;

		if (f->most == 0)
			buf_printf(out, "%s %s\n", f->name,
				   (const char *)value);
		else
			buf_printf(out, "%s %" PRIu64 "\n", f->name,
				   *(const uint64_t *)value);
	}
}

static bool parse_field(struct slice line, const struct field *f, void *value)
{
	if (!slice_eq(slice_cut(&line, ' '), slice_str(f->name)))
		return false;
	if (f->most > 0)
		return slice_to_u64(line, f->most, value) &&
		       *(uint64_t *)value >= f->least;
	for (size_t i = 0; i < line.len; i++)
		if (!is_printable(line.ptr[i]))
			return false;
	return slice_to_str(line, value, STAMP_TEXT_SIZE);
}

static int damaged(struct err *e)
{
	return err_set(e, ERR_INVALID, "the snapshot's stamp is damaged");
}

int stamp_parse(struct slice text, struct stamp *out, struct err *e)
{
	struct slice first = slice_cut(&text, '\n');
	uint64_t version = 0;

	if (!slice_starts(first, S(FORMAT)) ||
	    !slice_to_u64(slice_skip(first, strlen(FORMAT)), UINT32_MAX,
			  &version))
		return damaged(e);
	if (version != VERSION)
		return err_set(e, ERR_INVALID,
			       "the snapshot's machine is in format %" PRIu64
			       ", and this airlock reads %d",
			       version, VERSION);
	for (const struct field *f = fields; f < fields + ARRAY_LEN(fields);
	     f++)
		if (!parse_field(slice_cut(&text, '\n'), f,
				 (char *)out + f->offset))
			return damaged(e);
	return text.len == 0 ? 0 : damaged(e);
}

void stamp_processor(char out[static STAMP_TEXT_SIZE])
{
	unsigned brand[3][4] = {{0}}, signature = 0;
	char name[sizeof(brand) + 1] = "";

#ifdef __x86_64__
	unsigned other;

	__cpuid(1, signature, other, other, other);
	for (unsigned i = 0; i < ARRAY_LEN(brand); i++)
		__cpuid(0x80000002 + i, brand[i][0], brand[i][1], brand[i][2],
			brand[i][3]);
#endif
	memcpy(name, brand, sizeof(brand));
	for (char *c = name; *c != '\0'; c++)
		if (!is_printable((uint8_t)*c))
			*c = ' ';
	struct slice trimmed = slice_trim(slice_str(name));
	snprintf(out, STAMP_TEXT_SIZE, "%.*s (%x)", SLICE_FMT(trimmed),
		 signature);
}

static int same(const char *how, const char *saved, const char *here,
		struct err *e)
{
	if (strcmp(saved, here) == 0)
		return 0;
	return err_set(e, ERR_INVALID,
		       "the snapshot was taken %s %s, and this is %s", how,
		       saved, here);
}

int stamp_check(const struct stamp *saved, const struct stamp *here,
		bool with_memory, struct err *e)
{
	if (same("of the template", saved->template, here->template, e) < 0)
		return -1;
	if (!with_memory)
		return 0;
	if (same("by", saved->vmm, here->vmm, e) < 0 ||
	    same("on the processor", saved->processor, here->processor, e) < 0)
		return -1;
	/* The guest's kernel remembers where the template's files lie. */
	if (saved->layout != here->layout)
		return err_set(
			e, ERR_INVALID,
			"the template's block form is not the one that the snapshot was taken on");
	return 0;
}

int stamp_check_version(const struct stamp *saved, const struct stamp *here,
			struct err *e)
{
	if (strcmp(saved->version, here->version) == 0)
		return 0;
	return err_set(e, ERR_INVALID,
		       "the snapshot was taken by %s %s, and this is %s",
		       saved->vmm, saved->version, here->version);
}

/* FNV-1a. */
uint64_t stamp_fingerprint(struct slice text)
{
	uint64_t hash = 0xcbf29ce484222325;

	for (size_t i = 0; i < text.len; i++)
		hash = (hash ^ text.ptr[i]) * 0x100000001b3;
	return hash;
}
