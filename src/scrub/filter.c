#include "scrub/filter.h"

#include "base/mem.h"
#include "scrub/decoder.h"
#include "scrub/framer.h"
#include "scrub/grpc.h"

struct filter {
	struct slice in; /* unread: the caller's, or the end of backlog */
	struct buf backlog;
	/* One of these two, or neither for identity. */
	struct decoder *decoder;
	struct grpc_decoder *grpc;
	struct slice decoded; /* unread, in the decoder */
	struct framer framer;
	bool ended, failed;
};

struct filter *filter_new(const struct scrubber *s, enum filter_coding coding,
			  enum filter_framing framing)
{
	struct filter *f = xmalloc(sizeof(*f));

	*f = (struct filter){.backlog = buf_new_wiped(FILTER_BACKLOG_MAX)};
	if (coding != FILTER_IDENTITY && framing == FILTER_GRPC)
		f->grpc = grpc_decoder_new(coding);
	else if (coding != FILTER_IDENTITY)
		f->decoder = decoder_new(coding);
	framer_init(&f->framer, s, framing);
	return f;
}

void filter_free(struct filter *f)
{
	if (f == NULL)
		return;
	buf_fini(&f->backlog);
	decoder_free(f->decoder);
	grpc_decoder_free(f->grpc);
	framer_fini(&f->framer);
	free(f);
}

void filter_keep(struct filter *f)
{
	size_t kept = buf_len(&f->backlog);

	if (kept > 0)
		buf_consume(&f->backlog, kept - f->in.len);
	else
		buf_put(&f->backlog, f->in);
	f->in = buf_slice(&f->backlog);
}

void filter_feed(struct filter *f, struct slice in)
{
	filter_keep(f);
	if (f->in.len > 0) {
		buf_put(&f->backlog, in);
		in = buf_slice(&f->backlog);
	}
	f->in = in;
}

void filter_end(struct filter *f)
{
	f->ended = true;
}

static int finish(struct filter *f, struct slice *out, struct err *e)
{
	if (f->decoder != NULL && decoder_finish(f->decoder, e) < 0)
		return -1;
	if (f->grpc != NULL && grpc_decoder_finish(f->grpc, e) < 0)
		return -1;
	return framer_finish(&f->framer, out, e);
}

static int decode(struct filter *f, struct err *e)
{
	if (f->grpc != NULL)
		return grpc_decoder_step(f->grpc, &f->in, &f->decoded, e);
	return decoder_step(f->decoder, &f->in, &f->decoded, e);
}

/* Leaves *out empty if there is no more for now. */
static int pull(struct filter *f, struct slice *out, struct err *e)
{
	bool coded = f->decoder != NULL || f->grpc != NULL;
	struct slice *plain = coded ? &f->decoded : &f->in;

	while (out->len == 0) {
		if (coded && plain->len == 0 && decode(f, e) < 0)
			return -1;
		if (plain->len == 0 && !framer_pending(&f->framer))
			return f->ended ? finish(f, out, e) : 0;
		if (framer_step(&f->framer, plain, out, e) < 0)
			return -1;
	}
	return 0;
}

int filter_next(struct filter *f, struct slice *out, struct err *e)
{
	*out = slice_of(NULL, 0);
	if (f->backlog.bad)
		return err_set(
			e, ERR_LIMIT,
			"more than %zu MiB of a response are waiting to be scrubbed",
			FILTER_BACKLOG_MAX / MIB);
	if (f->failed)
		return err_set(e, ERR_INVALID, "the body has already failed");
	f->failed = pull(f, out, e) < 0;
	return f->failed ? -1 : out->len > 0;
}

unsigned filter_hits(const struct filter *f)
{
	return f->framer.data.search.hits + f->framer.control.search.hits;
}
