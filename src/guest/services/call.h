/*
 * Private to the services: what each is given, and how it answers. They have a
 * process to themselves, so they may block. A failure's errno, or else its
 * code, decides the fault that the host hears of.
 */
#pragma once

#include "wire/service.h"

/* Files that are being put in place have this prefix. Watchers ignore them. */
#define STAGED_PREFIX ".airlock-staged-"

/* Each gets the arguments after its name, which end with NULL. */
MUST_CHECK int serve_stat(char *const *args, struct err *e);
MUST_CHECK int serve_list(char *const *args, struct err *e);
MUST_CHECK int serve_read(char *const *args, struct err *e);
MUST_CHECK int serve_write(char *const *args, struct err *e);
MUST_CHECK int serve_mkdir(char *const *args, struct err *e);
MUST_CHECK int serve_remove(char *const *args, struct err *e);
MUST_CHECK int serve_rename(char *const *args, struct err *e);
MUST_CHECK int serve_watch(char *const *args, struct err *e);
MUST_CHECK int serve_connect(char *const *args, struct err *e);
MUST_CHECK int serve_journal_start(char *const *args, struct err *e);
MUST_CHECK int serve_journal_stop(char *const *args, struct err *e);
MUST_CHECK int serve_journal_read(char *const *args, struct err *e);
MUST_CHECK int serve_envd_stat(char *const *args, struct err *e);
MUST_CHECK int serve_envd_list(char *const *args, struct err *e);
MUST_CHECK int serve_envd_read(char *const *args, struct err *e);
MUST_CHECK int serve_envd_write(char *const *args, struct err *e);
MUST_CHECK int serve_envd_mkdir(char *const *args, struct err *e);
MUST_CHECK int serve_envd_remove(char *const *args, struct err *e);
MUST_CHECK int serve_envd_rename(char *const *args, struct err *e);
MUST_CHECK int serve_envd_usage(char *const *args, struct err *e);
MUST_CHECK int serve_envd_watch(char *const *args, struct err *e);
MUST_CHECK int serve_envd_watcher_start(char *const *args, struct err *e);
MUST_CHECK int serve_envd_watcher_read(char *const *args, struct err *e);
MUST_CHECK int serve_envd_watcher_stop(char *const *args, struct err *e);
MUST_CHECK int serve_volume(char *const *args, struct err *e);

struct stat;
typedef int list_visitor(void *arg, const char *path, const struct stat *st,
			 struct err *e);
/* Visits what is in a folder, given by its absolute path, in order of name. */
MUST_CHECK int list_folder(char *path, uint64_t depth, list_visitor *visit,
			   void *arg, struct err *e);

/* An argument that the host made from a number; 0 if it is none. */
uint64_t call_number(const char *arg);

/* Writes a record to standard output. Exits if nobody is reading. */
void call_say(enum record_type type, struct slice body);
void call_say_size(uint64_t size);
/* Appends the record that ends an answer: DONE if e is NULL. */
void call_put_end(struct buf *out, const struct err *e);

struct call_input {
	int fd;
	struct record_reader records;
	struct slice unread;
	uint8_t room[64 * KIB];
};

/* Waits for the next record. The end of the input is a failure. */
MUST_CHECK int call_hear(struct call_input *in, struct record *out,
			 struct err *e);
void call_input_fini(struct call_input *in);
