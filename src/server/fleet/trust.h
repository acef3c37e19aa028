/*
 * Mutual TLS between nodes. Each server makes a key when it starts, keeps it in
 * memory, and puts its certificate's fingerprint in its row. A peer is trusted
 * if the database has its fingerprint, so there is no authority to run.
 */
#pragma once

#include <openssl/types.h>

#include "server/server.h"

#define FINGERPRINT_SIZE 65

struct fleet;

/* Sets f->tls, which serves both ends, and f->self.fingerprint. */
MUST_CHECK int trust_prepare(struct fleet *f, struct err *e);
/* A client's, for that one peer. The fingerprint must outlive the handshake. */
MUST_CHECK SSL *trust_client(const struct fleet *f, const char *fingerprint);
/* Has the kernel notice a peer that has vanished. */
void trust_keep_alive(const struct server *s, int fd);

struct vetting;

/*
 * For a server, after the handshake: asks whether the peer is a node. Calls
 * back once, unless it is cancelled first. NULL if too many are under way.
 */
MUST_CHECK struct vetting *trust_vet(struct server *s, const SSL *ssl,
				     void (*on_verdict)(void *owner, bool good),
				     void *owner);
/* NULL is harmless. */
void vetting_cancel(struct vetting *v);
