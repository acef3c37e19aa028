#include "scrub/decoder.h"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <limits.h>
#include <malloc.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/mem.h"

#define OUTPUT_SIZE (32 * KIB)
#define ZSTD_WINDOW_BITS 23 /* 8 MiB, the most that HTTP allows */

#define ZLIB_MEMORY (40 * KIB) /* its window and its state */

/* RFC 8878, section 3.1: how a frame, and a skippable frame, begin. */
enum {
	ZSTD_FRAME_FIRST = 0x28,
	ZSTD_SKIPPABLE_FIRST = 0x50,
};

struct decoder {
	const struct codec *codec;
	bool started; /* the library's state exists */
	bool whole;   /* the stream may end here */
	union {
		z_stream zlib;
		BrotliDecoderState *brotli;
		ZSTD_DCtx *zstd;
	};
	size_t memory; /* that the library holds, as counted in memory_in_use */
	size_t len;    /* of the output */
	uint8_t output[OUTPUT_SIZE];
};

struct codec {
	const char *name;
	bool repeats; /* one stream may follow another */
	bool (*start)(struct decoder *d, uint8_t first_byte);
	/* Takes from *in, and sets len and whole. */
	int (*step)(struct decoder *d, struct slice *in, struct err *e);
	void (*stop)(struct decoder *d);
};

/* By all the decoders of this process, which has one loop. */
static size_t memory_in_use;

static void set_memory(struct decoder *d, size_t memory)
{
	memory_in_use = memory_in_use - d->memory + memory;
	d->memory = memory;
}

static bool gzip_start(struct decoder *d, UNUSED uint8_t first_byte)
{
	set_memory(d, ZLIB_MEMORY);
	return inflateInit2(&d->zlib, 16 + MAX_WBITS) == Z_OK;
}

/*
 * Some servers leave out the zlib wrapper. Its first byte would begin a raw
 * stream only as a stored block with dirty padding, which no encoder writes.
 */
static bool deflate_start(struct decoder *d, uint8_t first_byte)
{
	bool wrapped = (first_byte & 0xf) == Z_DEFLATED;

	set_memory(d, ZLIB_MEMORY);
	return inflateInit2(&d->zlib, wrapped ? MAX_WBITS : -MAX_WBITS) == Z_OK;
}

static int zlib_step(struct decoder *d, struct slice *in, struct err *e)
{
	z_stream *z = &d->zlib;
	uInt offered = (uInt)MIN(in->len, UINT_MAX);

	z->next_in = in->ptr;
	z->avail_in = offered;
	z->next_out = d->output;
	z->avail_out = OUTPUT_SIZE;

	int status = inflate(z, Z_SYNC_FLUSH);
	if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
		return err_set(e, ERR_INVALID, "%s",
			       z->msg != NULL ? z->msg : zError(status));
	*in = slice_skip(*in, offered - z->avail_in);
	d->len = OUTPUT_SIZE - z->avail_out;
	d->whole = status == Z_STREAM_END;
	if (d->whole)
		inflateReset(z);
	return 0;
}

static void zlib_stop(struct decoder *d)
{
	inflateEnd(&d->zlib);
}

static void *brotli_alloc(void *arg, size_t size)
{
	struct decoder *d = arg;
	void *p = xmalloc(size);

	set_memory(d, d->memory + malloc_usable_size(p));
	return p;
}

static void brotli_free(void *arg, void *p)
{
	struct decoder *d = arg;

	set_memory(d, d->memory - malloc_usable_size(p));
	free(p);
}

/* The format bounds the window at 16 MiB, unless asked for more. */
static bool brotli_start(struct decoder *d, UNUSED uint8_t first_byte)
{
	d->brotli = BrotliDecoderCreateInstance(brotli_alloc, brotli_free, d);
	return d->brotli != NULL;
}

static int brotli_step(struct decoder *d, struct slice *in, struct err *e)
{
	uint8_t *next = d->output;
	size_t room = OUTPUT_SIZE;
	BrotliDecoderResult result = BrotliDecoderDecompressStream(
		d->brotli, &in->len, &in->ptr, &room, &next, NULL);

	if (result == BROTLI_DECODER_RESULT_ERROR)
		return err_set(e, ERR_INVALID, "%s",
			       BrotliDecoderErrorString(
				       BrotliDecoderGetErrorCode(d->brotli)));
	d->len = OUTPUT_SIZE - room;
	d->whole = result == BROTLI_DECODER_RESULT_SUCCESS;
	return 0;
}

static void brotli_stop(struct decoder *d)
{
	BrotliDecoderDestroyInstance(d->brotli);
}

static bool zstd_start(struct decoder *d, UNUSED uint8_t first_byte)
{
	d->zstd = ZSTD_createDCtx();
	if (d->zstd == NULL)
		return false;
	REQUIRE(!ZSTD_isError(ZSTD_DCtx_setParameter(
		d->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_BITS)));
	return true;
}

static int zstd_step(struct decoder *d, struct slice *in, struct err *e)
{
	ZSTD_inBuffer from = {in->ptr, in->len, 0};
	ZSTD_outBuffer to = {d->output, OUTPUT_SIZE, 0};

	/* The library also reads older formats, and bounds none of them. */
	if (d->whole && in->ptr[0] != ZSTD_FRAME_FIRST &&
	    (in->ptr[0] & 0xf0) != ZSTD_SKIPPABLE_FIRST)
		return err_set(e, ERR_INVALID, "not a frame");

	size_t result = ZSTD_decompressStream(d->zstd, &to, &from);
	set_memory(d, ZSTD_sizeof_DCtx(d->zstd));
	if (ZSTD_getErrorCode(result) ==
	    ZSTD_error_frameParameter_windowTooLarge)
		return err_set(e, ERR_LIMIT, "its window is larger than 8 MiB");
	if (ZSTD_isError(result))
		return err_set(e, ERR_INVALID, "%s", ZSTD_getErrorName(result));
	*in = slice_skip(*in, from.pos);
	d->len = to.pos;
	d->whole = result == 0;
	return 0;
}

static void zstd_stop(struct decoder *d)
{
	ZSTD_freeDCtx(d->zstd);
}

static const struct codec codecs[] = {
	[FILTER_GZIP] = {"gzip", true, gzip_start, zlib_step, zlib_stop},
	[FILTER_DEFLATE] = {"deflate", false, deflate_start, zlib_step,
			    zlib_stop},
	[FILTER_BROTLI] = {"br", false, brotli_start, brotli_step, brotli_stop},
	[FILTER_ZSTD] = {"zstd", true, zstd_start, zstd_step, zstd_stop},
};

bool filter_coding_parse(struct slice name, enum filter_coding *out)
{
	if (slice_eq_nocase(name, S("x-gzip"))) /* RFC 9110, 8.4.1.3 */
		name = S("gzip");
	for (size_t i = FILTER_GZIP; i < ARRAY_LEN(codecs); i++) {
		if (slice_eq_nocase(name, slice_str(codecs[i].name))) {
			*out = (enum filter_coding)i;
			return true;
		}
	}
	*out = FILTER_IDENTITY;
	return slice_eq_nocase(name, S("identity"));
}

struct decoder *decoder_new(enum filter_coding coding)
{
	struct decoder *d = NEW(struct decoder);

	REQUIRE(coding != FILTER_IDENTITY && coding < ARRAY_LEN(codecs));
	d->codec = &codecs[coding];
	d->whole = true; /* servers label empty bodies too */
	return d;
}

void decoder_free(struct decoder *d)
{
	if (d == NULL)
		return;
	if (d->started)
		d->codec->stop(d);
	set_memory(d, 0);
	explicit_bzero(d, sizeof(*d));
	free(d);
}

static int advance(struct decoder *d, struct slice *in, struct err *e)
{
	size_t before = d->memory;

	if (d->started && d->whole && !d->codec->repeats)
		return err_set(e, ERR_INVALID, "more bytes follow its end");
	if (!d->started && !d->codec->start(d, in->ptr[0]))
		return err_set(e, ERR_LIMIT, "out of memory");
	d->started = true;
	if (d->codec->step(d, in, e) < 0)
		return -1;
	if (d->memory > before && memory_in_use > FILTER_WINDOWS_MAX)
		return err_set(
			e, ERR_LIMIT,
			"the responses that are being decoded need more than %zu MiB",
			FILTER_WINDOWS_MAX / MIB);
	return 0;
}

int decoder_step(struct decoder *d, struct slice *in, struct slice *out,
		 struct err *e)
{
	/* A library may have more to give only if it filled the output. */
	bool pending = d->len == OUTPUT_SIZE && !d->whole;

	for (d->len = 0; d->len == 0 && (pending || in->len > 0);
	     pending = false)
		if (advance(d, in, e) < 0)
			return err_wrap(e, "cannot decode the %s body",
					d->codec->name);
	*out = slice_of(d->output, d->len);
	return 0;
}

int decoder_finish(const struct decoder *d, struct err *e)
{
	if (!d->whole)
		return err_set(e, ERR_INVALID, "the %s body is cut short",
			       d->codec->name);
	return 0;
}
