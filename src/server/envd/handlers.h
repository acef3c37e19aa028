/*
 * Private to envd: the steps of its routes. Each function that returns int is a
 * work(), and each other one a then().
 */
#pragma once

#include "server/call.h"

/* The first of each command's variables. */
#define ENVD_ID_VARIABLE "E2B_SANDBOX_ID"

/* process_stream.c */
MUST_CHECK int envd_process_start(struct call *c);
MUST_CHECK int envd_process_connect(struct call *c);
void envd_process_follow(struct call *c);
/* No step: reads a request's pty. */
MUST_CHECK int envd_read_size(struct call *c, bool *given, uint16_t *cols,
			      uint16_t *rows);

/* process_control.c */
void envd_process_list(struct call *c);
MUST_CHECK int envd_process_signal(struct call *c);
MUST_CHECK int envd_process_update(struct call *c);
MUST_CHECK int envd_process_send_input(struct call *c);
MUST_CHECK int envd_process_close_stdin(struct call *c);
void envd_process_control(struct call *c);
MUST_CHECK int envd_process_stream_input(struct call *c);
void envd_process_take_input(struct call *c);

/* filesystem.c, whose then() is file_call_start() */
MUST_CHECK int envd_stat(struct call *c);
MUST_CHECK int envd_make_dir(struct call *c);
MUST_CHECK int envd_move(struct call *c);
MUST_CHECK int envd_list_dir(struct call *c);
MUST_CHECK int envd_remove(struct call *c);
MUST_CHECK int envd_create_watcher(struct call *c);
MUST_CHECK int envd_get_watcher_events(struct call *c);
MUST_CHECK int envd_remove_watcher(struct call *c);
/* But for this one. */
MUST_CHECK int envd_watch_dir(struct call *c);
void envd_watch_follow(struct call *c);

/* download.c, likewise */
MUST_CHECK int envd_download(struct call *c);
/* What both transfers have in their query. Each is NULL if it is absent. */
MUST_CHECK int envd_read_transfer(struct call *c, const char **path,
				  const char **user);

/* upload.c */
MUST_CHECK int envd_upload(struct call *c);
void envd_upload_start(struct call *c);

/* ports.c */
void envd_port_start(struct call *c);
