/* See Documentation/filesystems/ext4/journal.rst in Linux. */
#include "workspace/ext4_journal.h"

#include "base/buf.h"
#include "base/mem.h"
#include "base/reader.h"

#define MAGIC 0xc03b3998u
#define HEADER_LEN 12
#define TAG_LEN 8
#define UUID_LEN 16
#define FEATURE_REVOKE 1u
#define BLOCKS_MAX (1u << 18) /* the most that mke2fs gives one */
#define CHANGES_MAX (1u << 22)

enum block_kind {
	DESCRIPTOR = 1,
	COMMIT = 2,
	REVOCATION = 5,
};

enum tag_flag {
	ESCAPED = 1,
	SAME_UUID = 2,
	LAST_TAG = 8,
};

struct scan {
	struct ext4_journal *journal;
	uint32_t first, end; /* of the ring */
	uint32_t at, left;
	uint32_t transactions;
	size_t room;
};

static uint32_t advance(struct scan *s)
{
	uint32_t was = s->at;

	s->at = was + 1 < s->end ? was + 1 : s->first;
	s->left -= s->left > 0;
	return was;
}

/* A revocation outranks what its own transaction wrote. */
static bool add(struct scan *s, uint32_t block, uint32_t copy, bool escaped)
{
	struct ext4_journal *j = s->journal;

	if (j->count == CHANGES_MAX)
		return false;
	if (j->count == s->room) {
		s->room = 2 * s->room + 64;
		j->changes =
			xreallocarray(j->changes, s->room, sizeof(*j->changes));
	}
	j->changes[j->count++] = (struct ext4_change){
		block, copy, 2 * s->transactions + (copy == 0), escaped};
	return true;
}

static bool read_tags(struct scan *s, struct reader *in)
{
	for (uint16_t flags = 0;
	     !(flags & LAST_TAG) && in->rest.len >= TAG_LEN && !in->bad;) {
		uint32_t block = rd_be32(in);

		rd_be16(in);
		flags = rd_be16(in);
		rd_take(in, flags & SAME_UUID ? 0 : UUID_LEN);
		if (!add(s, block, advance(s), flags & ESCAPED))
			return false;
	}
	return true;
}

static bool read_revoked(struct scan *s, struct reader *in)
{
	uint32_t used = rd_be32(in);

	if (used > EXT4_BLOCK)
		return false;
	for (size_t at = HEADER_LEN + sizeof(used);
	     at + sizeof(uint32_t) <= used; at += sizeof(uint32_t))
		if (!add(s, rd_be32(in), 0, false))
			return false;
	return true;
}

static int by_block(const void *left, const void *right)
{
	const struct ext4_change *a = left, *b = right;

	if (a->block != b->block)
		return a->block < b->block ? -1 : 1;
	return (a->order > b->order) - (a->order < b->order);
}

/* Returns the number of the first transaction. */
static uint32_t read_superblock(struct scan *s, struct reader *in)
{
	bool good = rd_be32(in) == MAGIC;

	rd_take(in, HEADER_LEN - sizeof(uint32_t));
	good &= rd_be32(in) == EXT4_BLOCK;
	s->left = s->end = rd_be32(in);
	s->first = rd_be32(in);

	uint32_t sequence = rd_be32(in);
	s->at = rd_be32(in);
	rd_take(in, 2 * sizeof(uint32_t));
	good &= (rd_be32(in) & ~FEATURE_REVOKE) == 0;
	in->bad |= !good || s->end > BLOCKS_MAX || s->first == 0 ||
		   s->first >= s->end || s->at >= s->end;
	return sequence;
}

int ext4_journal_scan(struct ext4_journal *j, ext4_journal_reader *read,
		      void *arg, struct err *e)
{
	uint8_t block[EXT4_BLOCK] = {0};
	struct reader in = rd_new(slice_of(block, sizeof(block)));
	struct scan s = {j};
	size_t committed = 0;
	bool good = read(arg, 0, block);
	uint32_t sequence = good ? read_superblock(&s, &in) : 0;

	for (good &= !in.bad; good && s.at != 0 && s.left > 0;) {
		good = read(arg, advance(&s), block);
		in = rd_new(slice_of(block, sizeof(block)));

		uint32_t magic = rd_be32(&in);
		uint32_t kind = rd_be32(&in);
		if (!good || magic != MAGIC ||
		    rd_be32(&in) != sequence + s.transactions)
			break;
		if (kind == DESCRIPTOR) {
			good = read_tags(&s, &in);
		} else if (kind == REVOCATION) {
			good = read_revoked(&s, &in);
		} else if (kind == COMMIT) {
			committed = j->count;
			s.transactions++;
		} else {
			break;
		}
	}
	j->count = committed;
	if (j->count > 0)
		qsort(j->changes, j->count, sizeof(*j->changes), by_block);
	return good ? 0
		    : err_set(e, ERR_INVALID, "the disk's journal is damaged");
}

void ext4_journal_fini(struct ext4_journal *j)
{
	free(j->changes);
	*j = (struct ext4_journal){0};
}

bool ext4_journal_patch(const struct ext4_journal *j, uint64_t block,
			ext4_journal_reader *read, void *arg,
			uint8_t out[static EXT4_BLOCK])
{
	size_t low = 0, high = j->count; /* in the end, just past its last */

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (j->changes[middle].block <= block)
			low = middle + 1;
		else
			high = middle;
	}

	const struct ext4_change *c = low > 0 ? &j->changes[low - 1] : NULL;
	if (c == NULL || c->block != block || c->copy == 0)
		return true;
	if (!read(arg, c->copy, out))
		return false;
	if (c->escaped) {
		struct buf start = buf_over(out, sizeof(uint32_t));

		buf_be32(&start, MAGIC);
	}
	return true;
}
