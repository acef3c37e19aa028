/* A client's bytes to the vault, whose answers never hold a secret. */
#include <fcntl.h>

#include "base/reader.h"
#include "fuzz/fuzz.h"
#include "fuzz/vault_peer.h"
#include "vault/vault.h"

/* Puts back what the file held when it was first seen. */
static void restore(const char *name, struct buf *pristine)
{
	AUTO(freep) char *path = xasprintf("%s/%s", scratch, name);
	struct err e;

	if (buf_len(pristine) == 0) {
		*pristine = buf_new(MIB);
		REQUIRE(file_read(AT_FDCWD, path, pristine, &e) == 0);
	}
	REQUIRE(unlink(path) == 0);
	REQUIRE(file_write(AT_FDCWD, path, buf_slice(pristine), 0600, &e) == 0);
}

/* So that what one input sets, removes or rotates is not seen by the next. */
static void reset_store(void)
{
	static struct buf store, key;

	if (scratch == NULL) {
		struct safe safe = make_safe();

		safe_fini(&safe);
	}
	restore("store.db", &store);
	restore(SAFE_KEY_FILE, &key);
}

/* The vault would open it, and a harness keeps to its own folder. */
static bool may_name_a_key_file(struct slice input)
{
	struct reader r = rd_new(input);
	uint32_t len = rd_be32(&r);

	rd_be16(&r);
	return slice_has(rd_take(&r, len), '/');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice input = slice_of(data, size);
	struct vault vault;
	int ends[2];

	if (may_name_a_key_file(input))
		return 0;
	reset_store();

	struct loop *loop = loop_new();
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
	vault_init(&vault, loop, scratch, &(struct launcher){0});
	vault_accept(&vault, ends[0]);
	say(ends[1], input);
	hear_out(loop, ends[1], S(GRANTED));
	close(ends[1]);
	vault_fini(&vault);
	loop_free(loop);
	return 0;
}
