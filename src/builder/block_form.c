#include "builder/block_form.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <ext2fs/ext2fs.h>
#include <openssl/evp.h>

#include "base/fd.h"
#include "base/mem.h"
#include "builder/layer.h"

#define BLOCK_BYTES 4096
#define BLOCK_SIZE_LOG 2 /* of kibibytes */
#define INODE_BYTES 256
#define SPARE_BLOCKS 1024
#define SPARE_INODES 64
#define MADE_AT 1 /* not the time of day, and to the library 0 means that */
#define FOLDER_BYTES_MAX (1024 * MIB)

struct image {
	ext2_filsys fs;
	int fd;
	uint32_t inodes; /* the last number given out */
	uint64_t blocks; /* about how many the contents need */
	blk64_t goal;	 /* where the last file ended */
};

/* A folder's blocks, as they are filled. */
struct listing {
	struct buf blocks;
	size_t last; /* where the last entry starts */
	uint32_t folders;
};

static int check(errcode_t code, const char *what, struct err *e)
{
	if (code != 0)
		return err_set(e, ERR_FAILED, "%s in the block form: %s", what,
			       error_message(code));
	return 0;
}

static uint64_t blocks_for(uint64_t bytes)
{
	return (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES;
}

/* Numbers the nodes, counts their links, and adds up the room they need. */
static int survey(void *arg, UNUSED const char *name, struct node *node,
		  struct err *e)
{
	struct image *image = arg;

	if (++node->links > EXT2_LINK_MAX)
		return err_set(e, ERR_LIMIT, "a file has too many hard links");
	if (node->inode == 0)
		node->inode = ++image->inodes;
	if (node->links == 1)
		image->blocks +=
			S_ISREG(node->mode) ? blocks_for(node->size) : 1;
	/* More than enough for its name, and for its extents. */
	image->blocks++;
	return tree_each(node, survey, image, e);
}

static int format(struct image *image, struct err *e)
{
	AUTO(freep) char *path = xasprintf("/proc/self/fd/%d", image->fd);
	uint32_t inodes = image->inodes + SPARE_INODES;
	uint64_t blocks = image->blocks + image->blocks / 64 + SPARE_BLOCKS +
			  2 * blocks_for((uint64_t)inodes * INODE_BYTES);
	struct ext2_super_block wanted = {
		.s_inodes_count = inodes,
		.s_blocks_count = (uint32_t)blocks,
		.s_log_block_size = BLOCK_SIZE_LOG,
		.s_rev_level = EXT2_DYNAMIC_REV,
		.s_inode_size = INODE_BYTES,
		.s_log_groups_per_flex = 4,
		.s_feature_incompat = EXT2_FEATURE_INCOMPAT_FILETYPE |
				      EXT3_FEATURE_INCOMPAT_EXTENTS |
				      EXT4_FEATURE_INCOMPAT_FLEX_BG,
		.s_feature_ro_compat = EXT2_FEATURE_RO_COMPAT_SPARSE_SUPER |
				       EXT2_FEATURE_RO_COMPAT_LARGE_FILE |
				       EXT4_FEATURE_RO_COMPAT_HUGE_FILE |
				       EXT4_FEATURE_RO_COMPAT_DIR_NLINK,
	};

	if (blocks > UINT32_MAX)
		return err_set(e, ERR_LIMIT, "it is too large for a disk");
	/* The file is sparse, so the tables of inodes are zeroes already. */
	if (ftruncate(image->fd, (off_t)(blocks * BLOCK_BYTES)) < 0)
		return err_sys(e, "size the block form");
	if (check(ext2fs_initialize(path, EXT2_FLAG_RW | EXT2_FLAG_64BITS,
				    &wanted, unix_io_manager, &image->fs),
		  "make a file system", e) < 0 ||
	    check(ext2fs_allocate_tables(image->fs), "make tables", e) < 0)
		return -1;
	image->fs->now = MADE_AT;
	image->fs->super->s_mkfs_time = image->fs->super->s_lastcheck = MADE_AT;
	for (ext2_ino_t n = 1; n < EXT2_GOOD_OLD_FIRST_INO; n++)
		if (n != EXT2_ROOT_INO)
			ext2fs_inode_alloc_stats2(image->fs, n, +1, 0);
	return 0;
}

/* The run of blocks that starts at this one of a file. */
static errcode_t find_run(struct image *image, ext2_ino_t number,
			  struct ext2_inode *inode, blk64_t first,
			  struct ext2fs_extent *out)
{
	ext2_extent_handle_t handle = NULL;
	errcode_t code = ext2fs_extent_open2(image->fs, number, inode, &handle);

	if (code == 0)
		code = ext2fs_extent_goto(handle, first);
	if (code == 0)
		code = ext2fs_extent_get(handle, EXT2_EXTENT_CURRENT, out);
	ext2fs_extent_free(handle);
	return code;
}

/* Gives the inode blocks, and writes them past the library's cache. */
static int write_data(struct image *image, ext2_ino_t number,
		      struct ext2_inode *inode, struct slice data,
		      struct err *e)
{
	ext2_extent_handle_t handle = NULL;
	uint64_t count = blocks_for(data.len);
	errcode_t code = ext2fs_extent_open2(image->fs, number, inode, &handle);

	ext2fs_extent_free(handle);
	if (code == 0 && count > 0)
		code = ext2fs_fallocate(image->fs, EXT2_FALLOCATE_FORCE_INIT,
					number, inode, image->goal, 0, count);
	if (check(code, "find room for a file", e) < 0)
		return -1;
	for (uint64_t done = 0; done < count;) {
		struct ext2fs_extent run = {0};

		if (check(find_run(image, number, inode, done, &run),
			  "find a file's blocks", e) < 0)
			return -1;
		if (lseek(image->fd, (off_t)(run.e_pblk * BLOCK_BYTES),
			  SEEK_SET) < 0)
			return err_sys(e, "seek in the block form");
		if (fd_write_all(
			    image->fd,
			    slice_head(slice_skip(data, done * BLOCK_BYTES),
				       (size_t)run.e_len * BLOCK_BYTES),
			    e) < 0)
			return -1;
		done += run.e_len;
		image->goal = run.e_pblk + run.e_len;
	}
	return 0;
}

static int write_inode(struct image *image, const struct node *node,
		       uint32_t links, struct slice data, struct err *e)
{
	struct ext2_inode inode = {
		.i_mode = (uint16_t)node->mode,
		.i_uid = (uint16_t)node->uid,
		.i_gid = (uint16_t)node->gid,
		.i_size = (uint32_t)data.len,
		.i_size_high = (uint32_t)((uint64_t)data.len >> 32),
		.i_atime = node->mtime,
		.i_ctime = node->mtime,
		.i_mtime = node->mtime,
		/* To ext4, 1 says that a folder has too many to count. */
		.i_links_count = links > EXT2_LINK_MAX ? 1 : (uint16_t)links,
	};

	ext2fs_set_i_uid_high(inode, (uint16_t)(node->uid >> 16));
	ext2fs_set_i_gid_high(inode, (uint16_t)(node->gid >> 16));
	ext2fs_inode_alloc_stats2(image->fs, node->inode, +1,
				  S_ISDIR(node->mode));
	if (S_ISLNK(node->mode) && data.len < sizeof(inode.i_block))
		memcpy(inode.i_block, data.ptr, data.len);
	else if (!S_ISFIFO(node->mode) &&
		 write_data(image, node->inode, &inode, data, e) < 0)
		return -1;
	return check(ext2fs_write_inode(image->fs, node->inode, &inode),
		     "write an inode", e);
}

static int write_file(struct image *image, const struct node *file,
		      struct err *e)
{
	AUTO(closep) int fd = layer_open_file(file, e);
	struct stat st;

	if (fd < 0)
		return -1;
	if (fstat(fd, &st) < 0 || (uint64_t)st.st_size != file->size)
		return err_set(e, ERR_FAILED, "an unpacked file is damaged");

	void *data = mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (data == MAP_FAILED)
		return err_sys(e, "read an unpacked file");

	int result = write_inode(image, file, file->links,
				 slice_of(data, file->size), e);
	munmap(data, file->size);
	return result;
}

/* The last entry of a block takes up the rest of it. */
static void finish_block(struct listing *l)
{
	while (!l->blocks.bad && buf_len(&l->blocks) % BLOCK_BYTES != 0)
		buf_u8(&l->blocks, 0);

	uint16_t len = htole16((uint16_t)(buf_len(&l->blocks) - l->last));
	memcpy(l->blocks.mem + l->last +
		       offsetof(struct ext2_dir_entry_2, rec_len),
	       &len, sizeof(len));
}

static int list_child(void *arg, const char *name, struct node *child,
		      struct err *e)
{
	struct listing *l = arg;
	size_t name_len = strlen(name), len = (8 + name_len + 3) / 4 * 4;
	struct ext2_dir_entry_2 entry[2] = {{
		.inode = htole32(child->inode),
		.rec_len = htole16((uint16_t)len),
		.name_len = (uint8_t)name_len,
		.file_type = S_ISDIR(child->mode)   ? EXT2_FT_DIR
			     : S_ISREG(child->mode) ? EXT2_FT_REG_FILE
			     : S_ISLNK(child->mode) ? EXT2_FT_SYMLINK
						    : EXT2_FT_FIFO,
	}};

	memcpy(entry->name, name, name_len);
	if (buf_len(&l->blocks) % BLOCK_BYTES + len > BLOCK_BYTES)
		finish_block(l);
	l->last = buf_len(&l->blocks);
	l->folders += S_ISDIR(child->mode);
	buf_put(&l->blocks, slice_of(entry, len));
	if (l->blocks.bad)
		return err_set(e, ERR_LIMIT, "a folder has too many entries");
	return 0;
}

static int write_folder(struct image *image, struct node *folder, struct err *e)
{
	struct listing l = {.blocks = buf_new(FOLDER_BYTES_MAX)};
	int result = -1;

	if (list_child(&l, ".", folder, e) == 0 &&
	    list_child(&l, "..", folder->parent, e) == 0 &&
	    tree_each(folder, list_child, &l, e) == 0) {
		finish_block(&l);
		result = write_inode(image, folder, l.folders,
				     buf_slice(&l.blocks), e);
	}
	buf_fini(&l.blocks);
	return result;
}

static int write_node(void *arg, UNUSED const char *name, struct node *node,
		      struct err *e)
{
	struct image *image = arg;

	if (ext2fs_test_inode_bitmap2(image->fs->inode_map, node->inode))
		return 0;
	if (S_ISREG(node->mode) && node->layer >= 0 && node->size > 0)
		return write_file(image, node, e);
	if (!S_ISDIR(node->mode))
		return write_inode(image, node, node->links, node->text, e);
	if (write_folder(image, node, e) < 0)
		return -1;
	return tree_each(node, write_node, image, e);
}

/*
 * A saved machine resumes only on the very same bytes, and knows them by their
 * superblock. With their hash as its UUID, one that another node made will do.
 */
static int name_by_content(int fd, struct err *e)
{
	const off_t at =
		SUPERBLOCK_OFFSET + offsetof(struct ext2_super_block, s_uuid);
	const size_t len = sizeof(((struct ext2_super_block *)NULL)->s_uuid);
	AUTO(freep) uint8_t *piece = xmalloc(MIB);
	EVP_MD_CTX *hash = EVP_MD_CTX_new();
	uint8_t digest[EVP_MAX_MD_SIZE];
	ssize_t n = 0;

	REQUIRE(hash != NULL && EVP_DigestInit_ex(hash, EVP_sha256(), NULL));
	for (off_t done = 0; (n = pread(fd, piece, MIB, done)) > 0; done += n)
		REQUIRE(EVP_DigestUpdate(hash, piece, (size_t)n));
	REQUIRE(EVP_DigestFinal_ex(hash, digest, NULL));
	EVP_MD_CTX_free(hash);
	if (n < 0 || pwrite(fd, digest, len, at) != (ssize_t)len)
		return err_sys(e, "name the block form");
	return 0;
}

int block_form_write(struct tree *t, int dir, const char *name, struct err *e)
{
	AUTO(closep)
	int fd = openat(dir, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	struct image image = {.fd = fd, .inodes = EXT2_GOOD_OLD_FIRST_INO - 1};

	if (fd < 0)
		return err_sys(e, "make the block form");
	initialize_ext2_error_table();
	t->root->inode = EXT2_ROOT_INO;
	if (survey(&image, "", t->root, e) < 0 || format(&image, e) < 0 ||
	    write_node(&image, "", t->root, e) < 0) {
		ext2fs_free(image.fs);
		return -1;
	}
	if (check(ext2fs_close_free(&image.fs), "write the tables", e) < 0 ||
	    name_by_content(fd, e) < 0)
		return -1;
	return fchmod(fd, 0444) < 0 ? err_sys(e, "seal the block form") : 0;
}
