/*
 * A call on one of a guest's services (wire/service.h), for the loop. It needs
 * no request. Everything that the service says is distrusted, and no more than
 * one record of it is held. No function here calls back before it returns.
 */
#pragma once

#include "server/call.h"
#include "wire/service.h"

/* With nothing sent and nothing heard for this long, a call fails. */
#define SERVICE_SILENCE_MS 300000

struct service;

struct service_failure {
	enum api_error kind;
	const char *detail_key, *detail; /* or NULL */
	struct err cause;		 /* may quote the guest */
	bool of_keeper; /* the keeper's, as sandbox/resident.h has them */
	bool port_is_closed;
};

struct service_ops {
	/* Any record but the last. Returning -1 says that it makes no sense. */
	int (*on_record)(void *owner, struct record *r);
	/* Once, and last. f is NULL on success. */
	void (*on_end)(void *owner, const struct service_failure *f);
	/* Optional: there is room again after a send returned false. */
	void (*on_drain)(void *owner);
};

/*
 * For a sandbox that runs. user may be NULL; argv ends with NULL. After READY,
 * silence is no failure. The owner frees the call, which ends the service, at
 * any time, in a callback too.
 */
MUST_CHECK struct service *
service_start(struct server *s, const char *sandbox_id, const char *user,
	      const char *const *argv, const struct service_ops *ops,
	      void *owner);
/* NULL is harmless. */
void service_free(struct service *s);

/* These always take the bytes. False asks the owner to wait for on_drain(). */
bool service_send(struct service *s, enum record_type type, struct slice body);
bool service_send_data(struct service *s, struct slice data);

/* The records of the piece of output that is being read still arrive. */
void service_pause(struct service *s, bool paused);

/* What the body of a FAILED record says. */
struct service_failure service_read_failure(struct reader *body);
/* Makes the failure a call's answer. */
void service_refuse(struct call *c, const struct service_failure *f);

/* The API's word for an enum change_kind. */
const char *service_change_name(unsigned kind);
/* What follows a path's last "/". The root is its own name. */
struct slice service_file_name(struct slice path);
/* A number as an argument, which lasts as long as the call. */
const char *service_number(struct call *c, uint64_t n);
