#include "http/h2_setup.h"

#include <malloc.h>

#include "base/mem.h"

/* A server's peer is on this machine; a client's is far away. */
#define SERVER_WINDOW (256 * KIB)
#define CLIENT_WINDOW MIB
/* Holds nothing back: the streams' windows bound the memory. */
#define CONNECTION_WINDOW (64 * MIB)

static void *mem_alloc(size_t size, UNUSED void *unused)
{
	return xmalloc(size);
}

static void *mem_zeroed(size_t count, size_t size, UNUSED void *unused)
{
	return xcalloc(count, size);
}

static void mem_free(void *p, UNUSED void *unused)
{
	if (p != NULL)
		explicit_bzero(p, malloc_usable_size(p));
	free(p);
}

static void *mem_resize(void *old, size_t size, UNUSED void *unused)
{
	void *p = xmalloc(size);

	if (old != NULL)
		memcpy(p, old, MIN(size, malloc_usable_size(old)));
	mem_free(old, NULL);
	return p;
}

static nghttp2_option *options_new(void)
{
	nghttp2_option *o = NULL;

	REQUIRE(nghttp2_option_new(&o) == 0);
	nghttp2_option_set_no_auto_window_update(o, 1);
	nghttp2_option_set_no_closed_streams(o, 1);
	nghttp2_option_set_max_send_header_block_length(o, HTTP_ENCODED_MAX);
	/* Servers do pad values, and browsers and curl put up with it. */
	nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(o, 1);
	return o;
}

nghttp2_session *h2_setup(enum http_role role,
			  nghttp2_session_callbacks *callbacks, void *owner)
{
	/* A client's copies of header fields hold credentials. */
	nghttp2_mem wiping = {NULL, mem_alloc, mem_free, mem_zeroed,
			      mem_resize};
	static const nghttp2_settings_entry settings[][3] = {
		[HTTP_SERVER] = {{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE,
				  SERVER_WINDOW},
				 {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
				  HTTP_STREAMS_MAX},
				 {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1}},
		[HTTP_CLIENT] = {{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE,
				  CLIENT_WINDOW},
				 {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
				 {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1}},
	};
	nghttp2_option *options = options_new();
	nghttp2_session *ng = NULL;

	if (role == HTTP_SERVER)
		nghttp2_session_server_new2(&ng, callbacks, owner, options);
	else
		nghttp2_session_client_new3(&ng, callbacks, owner, options,
					    &wiping);
	nghttp2_option_del(options);
	nghttp2_session_callbacks_del(callbacks);
	REQUIRE(ng != NULL);
	REQUIRE(nghttp2_submit_settings(ng, 0, settings[role],
					ARRAY_LEN(settings[role])) == 0);
	REQUIRE(nghttp2_session_set_local_window_size(ng, 0, 0,
						      CONNECTION_WINDOW) == 0);
	return ng;
}
