#include "workspace/ext4.h"

#include <sys/resource.h>
#include <unistd.h>

#include <ext2fs/ext2fs.h>

#include "base/arena.h"
#include "base/mem.h"
#include "wire/guest.h"
#include "workspace/ext4_journal.h"
#include "workspace/pack.h"
#include "workspace/stream.h"

/* Files can share blocks, and folders each other: so much for a disk's byte. */
#define ALLOWANCE 4
#define NODE_COST (8 * KIB) /* a disk has an inode for each */
#define CHILDREN_MAX (1u << 22)
#define CPU_SECONDS 1800

/* The library opens a disk by name, and has no argument for ours. */
static struct disk {
	int fd;
	struct ext4_journal journal;
	ext2_filsys stale; /* as it is without the journal, to find that by */
	struct struct_io_channel channels[2];
	size_t opened;
} disk;

static bool read_block(uint64_t block, uint8_t out[static EXT4_BLOCK])
{
	return block <= INT64_MAX / EXT4_BLOCK &&
	       pread(disk.fd, out, EXT4_BLOCK, (off_t)block * EXT4_BLOCK) ==
		       EXT4_BLOCK;
}

static bool read_journal(UNUSED void *arg, uint32_t place,
			 uint8_t out[static EXT4_BLOCK])
{
	blk64_t block = 0;

	return ext2fs_bmap2(disk.stale, EXT2_JOURNAL_INO, NULL, NULL, 0, place,
			    NULL, &block) == 0 &&
	       block != 0 && read_block(block, out);
}

/* A negative count is of bytes. */
static errcode_t io_read(io_channel c, unsigned long long block, int count,
			 void *data)
{
	uint64_t at = block * (unsigned)c->block_size;
	size_t left = count < 0 ? (size_t) - (long)count
				: (size_t)count * (size_t)c->block_size;
	bool is_stale = c == &disk.channels[0];
	uint8_t room[EXT4_BLOCK], *out = data;

	while (left > 0) {
		size_t skip = at % EXT4_BLOCK,
		       len = MIN(left, EXT4_BLOCK - skip);

		if (!read_block(at / EXT4_BLOCK, room) ||
		    (!is_stale &&
		     !ext4_journal_patch(&disk.journal, at / EXT4_BLOCK,
					 read_journal, NULL, room)))
			return EXT2_ET_SHORT_READ;
		out = mempcpy(out, room + skip, len);
		at += len;
		left -= len;
	}
	return 0;
}

static errcode_t io_read_short(io_channel c, unsigned long block, int count,
			       void *data)
{
	return io_read(c, block, count, data);
}

static errcode_t io_set_block_size(io_channel c, int size)
{
	c->block_size = size;
	return 0;
}

static errcode_t io_nothing(UNUSED io_channel c)
{
	return 0;
}

static errcode_t io_open(const char *name, int flags, io_channel *out);

static struct struct_io_manager manager = {
	.magic = EXT2_ET_MAGIC_IO_MANAGER,
	.name = "a guest's disk",
	.open = io_open,
	.close = io_nothing,
	.set_blksize = io_set_block_size,
	.read_blk = io_read_short,
	.flush = io_nothing,
	.read_blk64 = io_read,
};

static errcode_t io_open(UNUSED const char *name, UNUSED int flags,
			 io_channel *out)
{
	REQUIRE(disk.opened < ARRAY_LEN(disk.channels));
	*out = &disk.channels[disk.opened++];
	**out = (struct struct_io_channel){.magic = EXT2_ET_MAGIC_IO_CHANNEL,
					   .manager = &manager,
					   .block_size = 1024,
					   .refcount = 1};
	return 0;
}

struct packer {
	ext2_filsys fs;
	struct writer out;
	uint64_t allowance;
	struct err *e;
};

struct node {
	const char *name;
	ext2_ino_t number;
	unsigned depth;
	struct ext2_inode_large inode;
};

static int check(struct err *e, errcode_t code, const char *what)
{
	return code == 0 ? 0
			 : err_set(e, ERR_INVALID, "%s: %s", what,
				   error_message(code));
}

static bool spend(struct packer *p, uint64_t bytes)
{
	p->allowance -= MIN(bytes, p->allowance);
	return p->allowance > 0 && !p->out.failed;
}

static void end_node(struct packer *p, const struct node *n)
{
	const struct ext2_inode_large *i = &n->inode;
	uint32_t extra = i->i_extra_isize > 0 ? i->i_mtime_extra : 0;
	const struct stat st = {
		.st_mode = i->i_mode,
		.st_uid = i->i_uid | (uid_t)i->osd2.linux2.l_i_uid_high << 16,
		.st_gid = i->i_gid | (gid_t)i->osd2.linux2.l_i_gid_high << 16,
		.st_mtim = {(int32_t)i->i_mtime +
				    ((time_t)(extra & EXT4_EPOCH_MASK) << 32),
			    extra >> EXT4_EPOCH_BITS},
	};

	writer_end(&p->out, &st);
}

struct copying {
	struct packer *packer;
	struct node *node;
	errcode_t code;
};

/* NOLINTNEXTLINE(readability-non-const-parameter): the library's type */
static int on_block(ext2_filsys fs, blk64_t *block, e2_blkcnt_t index,
		    UNUSED blk64_t parent, UNUSED int offset, void *arg)
{
	struct copying *c = arg;
	uint64_t size = EXT2_I_SIZE(&c->node->inode);
	uint64_t at = (uint64_t)index * EXT4_BLOCK;
	uint8_t room[EXT4_BLOCK];
	int flags = 0;

	if (!spend(c->packer, EXT4_BLOCK) || at >= size)
		return BLOCK_ABORT;
	c->code = ext2fs_bmap2(fs, c->node->number, EXT2_INODE(&c->node->inode),
			       NULL, 0, (blk64_t)index, &flags, &(blk64_t){0});
	if (c->code == 0 && flags & BMAP_RET_UNINIT)
		return 0;
	if (c->code != 0 || (c->code = io_read(fs->io, *block, 1, room)) != 0)
		return BLOCK_ABORT;
	writer_data(&c->packer->out, at,
		    slice_of(room, MIN(size - at, EXT4_BLOCK)));
	return 0;
}

static int pack_file(struct packer *p, struct node *n)
{
	struct copying c = {p, n};

	writer_file(&p->out, n->name, EXT2_I_SIZE(&n->inode));
	if (check(p->e,
		  ext2fs_block_iterate3(p->fs, n->number,
					BLOCK_FLAG_READ_ONLY |
						BLOCK_FLAG_DATA_ONLY,
					NULL, on_block, &c),
		  n->name) < 0)
		return -1;
	return check(p->e, c.code, n->name);
}

static int pack_link(struct packer *p, struct node *n)
{
	struct ext2_inode *inode = EXT2_INODE(&n->inode);
	uint8_t room[EXT4_BLOCK];
	const void *target = inode->i_block;
	blk64_t block = 0;

	if (inode->i_size >= sizeof(inode->i_block)) {
		if (check(p->e,
			  ext2fs_bmap2(p->fs, n->number, inode, NULL, 0, 0,
				       NULL, &block),
			  n->name) < 0 ||
		    check(p->e, io_read(p->fs->io, block, 1, room), n->name) <
			    0)
			return -1;
		target = room;
	}
	writer_link(&p->out, n->name,
		    slice_of(target, MIN(inode->i_size, sizeof(room))));
	return 0;
}

static bool is_opaque(const struct packer *p, const struct node *n)
{
	struct ext2_xattr_handle *handle = NULL;
	AUTO(freep) void *value = NULL;
	size_t len = 0;

	if (ext2fs_xattrs_open(p->fs, n->number, &handle) != 0)
		return false;

	bool found =
		ext2fs_xattrs_read(handle) == 0 &&
		ext2fs_xattr_get(handle, OVERLAY_OPAQUE, &value, &len) == 0;
	ext2fs_xattrs_close(&handle);
	return found && slice_eq(slice_of(value, len), S("y"));
}

struct child {
	const char *name;
	ext2_ino_t number;
};

struct listing {
	struct child *items;
	size_t count, room;
	struct arena arena;
};

static void listing_fini(struct listing *l)
{
	free(l->items);
	arena_fini(&l->arena);
}

static int on_child(struct ext2_dir_entry *d, UNUSED int offset,
		    UNUSED int size, UNUSED char *block, void *arg)
{
	struct listing *l = arg;
	struct slice name =
		slice_of(d->name, (size_t)ext2fs_dirent_name_len(d));

	if (slice_eq(name, S(".")) || slice_eq(name, S("..")))
		return 0;
	if (l->count == l->room) {
		l->room = 2 * l->room + 16;
		l->items = xreallocarray(l->items, l->room, sizeof(*l->items));
	}
	l->items[l->count++] =
		(struct child){arena_str(&l->arena, name), d->inode};
	return l->count < CHILDREN_MAX ? 0 : DIRENT_ABORT;
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct child *)a)->name,
		      ((const struct child *)b)->name);
}

static int pack_node(struct packer *p, struct node *n);

/* NOLINTNEXTLINE(misc-no-recursion): at most ARCHIVE_DEPTH_MAX deep */
static int pack_folder(struct packer *p, const struct node *n)
{
	AUTO(listing_fini) struct listing l = {0};

	if (check(p->e,
		  ext2fs_dir_iterate(p->fs, n->number, 0, NULL, on_child, &l),
		  n->name) < 0)
		return -1;
	if (n->depth == ARCHIVE_DEPTH_MAX || l.count == CHILDREN_MAX)
		return err_set(p->e, ERR_LIMIT,
			       "the folder %s is too deep or too full",
			       n->name);
	if (l.count > 0)
		qsort(l.items, l.count, sizeof(*l.items), by_name);
	writer_folder(&p->out, n->name, is_opaque(p, n));
	for (size_t i = 0; i < l.count; i++)
		if (pack_node(p,
			      &(struct node){l.items[i].name, l.items[i].number,
					     n->depth + 1}) < 0)
			return -1;
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int pack_node(struct packer *p, struct node *n)
{
	int result = check(p->e,
			   ext2fs_read_inode_full(p->fs, n->number,
						  EXT2_INODE(&n->inode),
						  sizeof(n->inode)),
			   n->name);

	/* A machine that was killed may have written the name and no more. */
	if (result < 0 || n->inode.i_links_count == 0)
		return result;
	if (LINUX_S_ISDIR(n->inode.i_mode)) {
		result = pack_folder(p, n);
	} else if (LINUX_S_ISREG(n->inode.i_mode)) {
		result = pack_file(p, n);
	} else if (LINUX_S_ISLNK(n->inode.i_mode)) {
		result = pack_link(p, n);
	} else {
		writer_removed(&p->out, n->name);
		spend(p, NODE_COST);
		return 0;
	}
	if (result == 0 && !spend(p, NODE_COST))
		return writer_flush(&p->out, p->e) < 0
			       ? -1
			       : err_set(p->e, ERR_LIMIT,
					 "its files are far larger than its disk");
	end_node(p, n);
	return result;
}

static int open_fs(ext2_filsys *out, struct err *e)
{
	if (check(e, ext2fs_open("disk", EXT2_FLAG_64BITS, 0, 0, &manager, out),
		  "open the disk") < 0)
		return -1;
	return (*out)->blocksize == EXT4_BLOCK
		       ? 0
		       : err_set(e, ERR_INVALID, "the disk is damaged");
}

static int pack_upper(struct packer *p, const char *id)
{
	const char *const path[] = {GUEST_VIEWS, id, GUEST_VIEW_UPPER};
	struct node top = {".", EXT2_ROOT_INO};

	if (open_fs(&disk.stale, p->e) < 0 ||
	    (ext2fs_has_feature_journal(disk.stale->super) &&
	     ext4_journal_scan(&disk.journal, read_journal, NULL, p->e) < 0) ||
	    open_fs(&p->fs, p->e) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(path); i++)
		if (check(p->e,
			  ext2fs_lookup(p->fs, top.number, path[i],
					(int)strlen(path[i]), NULL,
					&top.number),
			  "find them on the disk") < 0)
			return -1;
	return pack_node(p, &top) < 0 ? -1 : writer_flush(&p->out, p->e);
}

int ext4_pack_view(int fd, const char *id, int out, struct err *e)
{
	const struct rlimit cpu = {CPU_SECONDS, CPU_SECONDS};
	off_t size = lseek(fd, 0, SEEK_END);

	/* A lower limit of the operator's will do as well. */
	setrlimit(RLIMIT_CPU, &cpu);
	if (size < 0)
		return err_sys(e, "measure the disk");
	initialize_ext2_error_table();
	disk = (struct disk){fd};

	struct packer p = {NULL, writer_new(out), ALLOWANCE * (uint64_t)size,
			   e};
	int result = pack_upper(&p, id);
	writer_fini(&p.out);
	ext2fs_free(p.fs);
	ext2fs_free(TAKE(disk.stale));
	ext4_journal_fini(&disk.journal);
	return result;
}
