/* The API's port: accepts connections, with or without TLS, and dispatches
 * their requests. */
#pragma once

#include <openssl/types.h>

#include "server/server.h"

#define LISTENER_ADDRESS "127.0.0.1:8080" /* by default */
#define LISTENER_URL_FILE "server.url"	  /* in the state folder */

struct listener;

/* Binds the address in the settings. */
MUST_CHECK int listener_new(struct server *s, struct listener **out,
			    struct err *e);
/* Binds node_listen, where only other nodes are served. Borrows tls. */
MUST_CHECK int listener_new_for_nodes(struct server *s, SSL_CTX *tls,
				      struct listener **out, struct err *e);
/* Such as http://127.0.0.1:8080, with the port that it really has. */
const char *listener_url(const struct listener *l);
/* Ends every connection. NULL is harmless. */
void listener_free(struct listener *l);

struct addrinfo;

/* HOST:PORT, with these further flags for getaddrinfo(). */
MUST_CHECK int listener_resolve(const char *address, int flags,
				struct addrinfo **out, struct err *e);
/* For AUTO(). */
void addrinfo_freep(struct addrinfo **found);
