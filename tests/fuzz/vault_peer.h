/* What the vault's harnesses share: a state folder, and a peer that talks. */
#pragma once

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/home.h"
#include "base/loop.h"
#include "support/scratch.h"
#include "vault/safe.h"
#include "wire/vault.h"

#define GRANTED "canary-of-this-sandbox"
#define WITHHELD "canary-of-another"
#define INPUT_MAX (64 * KIB) /* fits a socket's buffer */

static char *scratch;

static inline void remove_scratch(void)
{
	scratch_remove(&scratch);
}

/* Makes the state folder `scratch`, and returns its vault folder. */
static inline int make_home(void)
{
	AUTO(home_close) struct home home = {.fd = -1};
	struct err e;

	scratch = scratch_new();
	atexit(remove_scratch);
	REQUIRE(home_open_at(scratch, &home, &e) == 0);
	return home_subfolder(home.fd, VAULT_FOLDER, &e);
}

/* Tenant t's "token" is GRANTED. Every other secret is WITHHELD. */
static inline struct safe make_safe(void)
{
	AUTO(closep) int folder = make_home();
	struct safe safe = {.home = scratch};
	struct secret_row token = {"token",
				   "11111111-1111-4111-8111-111111111111", ""};
	struct secret_row other = {"other",
				   "22222222-2222-4222-8222-222222222222", ""};
	struct err e;

	REQUIRE(folder >= 0 && safe_unlock(&safe, "", &e) == 0);
	REQUIRE(safe_put(&safe, "t", token, S(GRANTED), &e) == 0);
	REQUIRE(safe_put(&safe, "t", other, S(WITHHELD), &e) == 0);
	REQUIRE(safe_put(&safe, "u", token, S(WITHHELD), &e) == 0);
	return safe;
}

/* Says everything at once, and that there is no more. */
static inline void say(int fd, struct slice input)
{
	struct err e;

	REQUIRE(fd_write_all(fd, slice_head(input, INPUT_MAX), &e) == 0);
	REQUIRE(shutdown(fd, SHUT_WR) == 0);
}

/* Runs the loop until the other end closes, which must not say `banned`. */
static inline void hear_out(struct loop *loop, int fd, struct slice banned)
{
	AUTO(buf_fini) struct buf heard = buf_new(16 * MIB);
	uint8_t room[4 * KIB];
	ssize_t n = 0;

	do {
		loop_poll(loop);
		n = recv(fd, room, sizeof(room), MSG_DONTWAIT);
		buf_put(&heard, slice_of(room, (size_t)MAX(n, 0)));
	} while (n > 0 || (n < 0 && errno == EAGAIN));
	REQUIRE(buf_len(&heard) == 0 || memmem(heard.mem, buf_len(&heard),
					       banned.ptr, banned.len) == NULL);
}
