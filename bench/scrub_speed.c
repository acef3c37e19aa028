/*
 * scrub_speed scrub|memmem TEXT-FILE SECRET...
 *
 * Prints the MiB searched in a CPU-second. The text arrives as it does from
 * TLS, in pieces that are already in the processor's cache.
 */
#include <fcntl.h>
#include <stdio.h>
#include <time.h>

#include "base/fd.h"
#include "base/log.h"
#include "scrub/filter.h"

#define PIECE_LEN (16 * KIB)
#define TEXT_MAX MIB
#define SECONDS 0.1

struct subject {
	int (*search)(const struct subject *s, struct slice text,
		      struct err *e);
	struct scrubber *scrubber;
	struct slice first_secret;
};

static double cpu_seconds(void)
{
	struct timespec now;

	REQUIRE(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now) == 0);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int search_scrub(const struct subject *s, struct slice text,
			struct err *e)
{
	struct filter *f =
		filter_new(s->scrubber, FILTER_IDENTITY, FILTER_BYTES);
	struct slice out;
	int status = 0;

	while (text.len > 0 && status == 0) {
		struct slice piece = slice_head(text, PIECE_LEN);

		text = slice_skip(text, piece.len);
		filter_feed(f, piece);
		if (text.len == 0)
			filter_end(f);
		do
			status = filter_next(f, &out, e);
		while (status > 0);
	}
	filter_free(f);
	return status;
}

static int search_memmem(const struct subject *s, struct slice text,
			 struct err *e)
{
	struct slice secret = s->first_secret;

	if (text.ptr == NULL || secret.ptr == NULL)
		return err_set(e, ERR_INVALID, "there is nothing to search");
	if (memmem(text.ptr, text.len, secret.ptr, secret.len) != NULL)
		return err_set(e, ERR_INVALID, "the text holds the secret");
	return 0;
}

static int measure(const struct subject *s, const char *path, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(TEXT_MAX);
	double spent = 0;
	size_t bytes = 0;

	if (file_read(AT_FDCWD, path, &text, e) < 0)
		return -1;
	for (double start = cpu_seconds(); spent < SECONDS;) {
		if (s->search(s, buf_slice(&text), e) < 0)
			return -1;
		bytes += buf_len(&text);
		spent = cpu_seconds() - start;
	}
	printf("%f\n", (double)bytes / MIB / spent);
	return 0;
}

int main(int argc, char **argv)
{
	struct err e;

	if (argc < 4) {
		log_say("usage: scrub_speed scrub|memmem TEXT-FILE SECRET...");
		return 2;
	}
	struct subject s = {
		strcmp(argv[1], "memmem") == 0 ? search_memmem : search_scrub,
		scrubber_new(),
		slice_str(argv[3]),
	};
	for (int i = 3; i < argc; i++)
		scrubber_add(s.scrubber, slice_str(argv[i]));

	int status = measure(&s, argv[2], &e);
	if (status < 0)
		log_say("%s", e.text);
	scrubber_free(s.scrubber);
	return status < 0;
}
