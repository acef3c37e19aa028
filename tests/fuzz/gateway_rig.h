/* A whole gateway on socket pairs, with the harness as keeper and as vault. */
#pragma once

#include <unistd.h>

#include "fuzz/stream.h"
#include "gateway/flow.h"
#include "gateway/lease.h"
#include "gateway/names.h"
#include "gateway/service.h"
#include "wire/channel.h"
#include "wire/gateway.h"

#define RIG_SECRET "canary-0f3a9c17b2d84e65"
#define RIG_POOL 0x2c800000
#define RIG_SOCKETS_MAX 16
#define RIG_TURNS 3

/* The harness's end of a connection, and all that it has received. */
struct rig_socket {
	int fd;
	struct buf heard;
};

struct rig_sockets {
	struct rig_socket all[RIG_SOCKETS_MAX];
	size_t count;
};

struct rig {
	struct loop *loop;
	struct service *service;
	struct gateway *gateway;
	struct channel *keeper, *vault;
	int keeper_fd,
		vault_fd; /* the channels', for bytes that are no frames */
	int listeners[2];
	struct rig_sockets guests, upstreams;
	bool refuses_dials, waives_tls;
};

static inline void rig_pair(int ends[static 2])
{
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
			   0, ends) == 0);
}

/* Returns the gateway's end, or -1 if there are too many. */
static inline int rig_open(struct rig_sockets *s)
{
	int ends[2];

	if (s->count == RIG_SOCKETS_MAX)
		return -1;
	rig_pair(ends);
	s->all[s->count++] = (struct rig_socket){ends[0], buf_new(MIB)};
	return ends[1];
}

static inline int rig_newest(const struct rig_sockets *s)
{
	return s->count > 0 ? s->all[s->count - 1].fd : -1;
}

static inline void rig_send(int fd, struct slice s)
{
	send(fd, s.ptr, s.len, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static inline int rig_on_dial(void *owner, struct frame *f,
			      UNUSED struct err *e)
{
	struct rig *r = owner;
	int fd = r->refuses_dials ? -1 : rig_open(&r->upstreams);
	uint8_t room[32];
	struct buf body = buf_over(room, sizeof(room));

	buf_be32(&body, rd_be32(&f->body));
	if (fd >= 0) {
		struct addr peer = addr_from_v4(0xcb007101); /* 203.0.113.1 */

		buf_put(&body, slice_of(&peer, sizeof(peer)));
		channel_send_fd(r->keeper,
				r->waives_tls ? KEEPER_DIALLED_WAIVED
					      : KEEPER_DIALLED,
				buf_slice(&body), fd);
		return 0;
	}
	buf_u8(&body, ERR_UNAVAILABLE);
	buf_str16(&body, S("refused"));
	buf_str16(&body, S(""));
	channel_send(r->keeper, KEEPER_DIAL_FAILED, buf_slice(&body));
	return 0;
}

static inline int rig_ignore(UNUSED void *owner, UNUSED struct frame *f,
			     UNUSED struct err *e)
{
	return 0;
}

static inline void rig_on_close(UNUSED void *owner, UNUSED const struct err *e)
{
}

/* The vault's frames are numbered as the first of these. */
static const struct frame_rule rig_rules[] = {
	{GATEWAY_NAME, false, rig_ignore},
	{GATEWAY_APPLIED, false, rig_ignore},
	{GATEWAY_WANT_VAULT, false, rig_ignore},
	{GATEWAY_DIAL, false, rig_on_dial},
	{GATEWAY_AUDIT, false, rig_ignore},
};

static const struct channel_ops rig_ops = {
	.rules = rig_rules,
	.nrules = ARRAY_LEN(rig_rules),
	.max_body = GATEWAY_FRAME_MAX,
	.max_queue = MIB,
	.on_close = rig_on_close,
};

static inline void rig_hear(struct rig_sockets *s)
{
	for (size_t i = 0; i < s->count; i++)
		stream_drain(s->all[i].fd, &s->all[i].heard);
}

static inline void rig_turn(struct rig *r)
{
	for (int i = 0; i < RIG_TURNS; i++)
		loop_poll(r->loop);
}

static inline void rig_lend(struct rig *r, enum lease_state state)
{
	uint8_t room[64];
	struct buf body = buf_over(room, sizeof(room));

	buf_str8(&body, S("token"));
	buf_u8(&body, (uint8_t)state);
	buf_str32(&body, state == LEASE_PRESENT ? S(RIG_SECRET) : S(""));
	channel_send(r->vault, LEASE_SECRET, buf_slice(&body));
	channel_send(r->vault, LEASE_SYNC, S(""));
}

/* The policy's frame would have TLS set up, which takes longer than a run. */
static inline void rig_set_policy(struct rig *r, const char *text)
{
	struct policy *p = NULL;
	struct err e;
	int ends[2];

	REQUIRE(policy_parse(slice_str(text), &p, &e) == 0);
	gateway_set_policy(r->gateway, p);
	rig_pair(ends);
	channel_free(r->vault);
	r->vault_fd = ends[0];
	r->vault = channel_new(r->loop, ends[0], &rig_ops, r);
	lease_attach(r->gateway->lease, ends[1]);
	rig_lend(r, LEASE_PRESENT);
}

/* api.example has the pool's first address. */
static inline void rig_init(struct rig *r, const char *policy)
{
	struct host name = {.text = "api.example"};
	uint32_t address = 0;
	int ends[2];

	*r = (struct rig){.loop = loop_new()};
	rig_pair(ends);
	rig_pair(r->listeners);
	r->keeper_fd = ends[0];
	r->keeper = channel_new(r->loop, ends[0], &rig_ops, r);
	r->service =
		service_new(r->loop, ends[1], r->listeners[0], r->listeners[1]);
	r->gateway = service_gateway(r->service);
	r->gateway->scrubs = true;
	names_set_pool(r->gateway->names, RIG_POOL, 4);
	REQUIRE(names_add(r->gateway->names, &name, &address));
	rig_set_policy(r, policy);
	rig_turn(r);
}

static inline void rig_connect(struct rig *r, uint32_t address, uint16_t port)
{
	int fd = rig_open(&r->guests);

	if (fd >= 0)
		flow_start(r->gateway, fd, address, port);
}

static inline void rig_close(struct rig_sockets *s)
{
	for (size_t i = 0; i < s->count; i++) {
		closep(&s->all[i].fd);
		buf_fini(&s->all[i].heard);
	}
}

static inline void rig_fini(struct rig *r)
{
	service_free(r->service);
	channel_free(r->keeper);
	channel_free(r->vault);
	rig_close(&r->guests);
	rig_close(&r->upstreams);
	close(r->listeners[0]);
	close(r->listeners[1]);
	/* A connection that is closing lives until it has read all that came.
	 */
	loop_run(r->loop);
	loop_free(r->loop);
}

/* Takes one step of a script: "~~", a letter, and bytes up to the next "~~". */
static inline bool rig_next_step(struct slice *script, uint8_t *letter,
				 struct slice *bytes)
{
	if (script->len < 3)
		return false;
	*letter = script->ptr[2];
	*bytes = slice_skip(*script, 3);

	const uint8_t *next =
		bytes->len > 0 ? memmem(bytes->ptr, bytes->len, "~~", 2) : NULL;

	if (next != NULL)
		bytes->len = (size_t)(next - bytes->ptr);
	*script = slice_skip(*script, 3 + bytes->len);
	return true;
}
