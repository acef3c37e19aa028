#include "builder/registry/pull.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "base/mem.h"
#include "base/units.h"
#include "builder/oci.h"
#include "command/settings_options.h"

#define STALL_MS 60000
#define LOGGED_PROGRESS_S 5
#define SHORT_DIGEST_LEN 12
#define DIGEST_TAG ":sha256-"
#define ERASE_LINE "\r\033[K"

struct pull {
	struct oci_source source;
	struct draft *draft;
	struct registry *registry;
	uint64_t fetched, most; /* bytes of layers */
};

struct download {
	struct blob *blob;
	uint64_t size, received;
	char label[64];
	bool on_terminal;
	unsigned shown_percent;
	time_t shown_at;
};

static double in_mib(uint64_t bytes)
{
	return (double)bytes / (double)MIB;
}

/* A terminal gets one line that changes; a log, a line now and then. */
static void show_progress(struct download *d)
{
	unsigned percent = (unsigned)(d->received * 100 / MAX(d->size, 1));

	if (d->on_terminal && percent != d->shown_percent) {
		fprintf(stderr, ERASE_LINE "airlock: %s: %u%% of %.1f MiB",
			d->label, percent, in_mib(d->size));
		d->shown_percent = percent;
	}
	if (!d->on_terminal && time(NULL) >= d->shown_at + LOGGED_PROGRESS_S) {
		log_say("%s: %u%% of %.1f MiB", d->label, percent,
			in_mib(d->size));
		d->shown_at = time(NULL);
	}
}

static int on_layer_data(void *owner, struct slice data, struct err *e)
{
	struct download *d = owner;

	d->received += data.len;
	if (d->received > d->size)
		return err_set(e, ERR_INVALID,
			       "it is longer than its size, %" PRIu64 " bytes",
			       d->size);
	show_progress(d);
	return blob_write(d->blob, data, e);
}

static int download(struct pull *p, struct download *d, const char *digest,
		    struct err *e)
{
	AUTO(blob_freep) struct blob *blob = NULL;
	char actual[DIGEST_SIZE];

	if (d->size > p->most - p->fetched)
		return err_set(
			e, ERR_LIMIT,
			"the layers are over %.0f MiB; if that is no mistake, give --max-size",
			in_mib(p->most));
	p->fetched += d->size;
	if (blob_begin(p->draft, &blob, e) < 0)
		return -1;
	d->blob = blob;

	int result = registry_get(p->registry, REGISTRY_BLOB, digest,
				  on_layer_data, d, e);
	if (d->on_terminal)
		fputs(ERASE_LINE, stderr);
	if (result < 0)
		return -1;
	if (d->received < d->size)
		return err_set(e, ERR_INVALID,
			       "it is shorter than its size, %" PRIu64 " bytes",
			       d->size);
	return blob_finish(blob, digest, actual, e);
}

static int fetch_layer(struct oci_source *s, const char *digest, uint64_t size,
		       size_t index, size_t count, struct err *e)
{
	struct pull *p = CONTAINER_OF(s, struct pull, source);
	struct download d = {.size = size,
			     .on_terminal = isatty(STDERR_FILENO),
			     .shown_at = time(NULL)};

	snprintf(d.label, sizeof(d.label), "layer %zu/%zu %.*s", index + 1,
		 count, SHORT_DIGEST_LEN, digest_hex(digest));
	if (draft_has_blob(p->draft, digest)) {
		log_say("%s: already here", d.label);
		return 0;
	}
	if (download(p, &d, digest, e) < 0)
		return err_wrap(e, "%s", d.label);
	log_say("%s: fetched %.1f MiB", d.label, in_mib(size));
	return 0;
}

static int fetch_document(struct oci_source *s, const char *digest,
			  bool is_manifest, struct buf *out, struct err *e)
{
	struct pull *p = CONTAINER_OF(s, struct pull, source);

	return registry_get(p->registry,
			    is_manifest ? REGISTRY_MANIFEST : REGISTRY_BLOB,
			    digest, registry_collect, out, e);
}

/* FROM takes a template with such a tag for the image with that digest. */
static bool claims_other_digest(const char *name, const char *digest)
{
	const char *tag = strstr(basename(name), DIGEST_TAG);
	const char *hex = tag != NULL ? tag + strlen(DIGEST_TAG) : "";

	return strlen(hex) == DIGEST_HEX_LEN &&
	       strcmp(hex, digest_hex(digest)) != 0;
}

static int fetch_image(struct pull *p, const struct remote *image,
		       const char *name, struct arena *arena,
		       struct manifest *out, struct err *e)
{
	AUTO(buf_fini) struct buf top = buf_new(OCI_DOCUMENT_MAX);
	char digest[DIGEST_SIZE];

	if (fetch_document(&p->source, remote_version(image), true, &top, e) <
	    0)
		return -1;
	digest_of(buf_slice(&top), digest);
	if ((image->digest[0] != '\0' && strcmp(digest, image->digest) != 0) ||
	    claims_other_digest(name, digest))
		return err_set(e, ERR_INVALID,
			       "what the registry sent has the digest %s",
			       digest);
	log_say("%s/%s@%s", image->registry, image->repository, digest);
	return oci_load(&p->source, buf_slice(&top), arena, out, e);
}

char *pull_name(const char *reference)
{
	struct slice digest = slice_str(reference);
	struct slice name = slice_cut(&digest, '@');
	const char *slash = memrchr(name.ptr, '/', name.len);
	struct slice last = slice_skip(
		name, slash != NULL ? (size_t)(slash - reference) : 0);

	if (digest.len == 0)
		return slice_dup(name);
	name.len -= last.len - slice_find(last, ':');
	slice_cut(&digest, ':');
	return xasprintf("%.*s" DIGEST_TAG "%.*s", SLICE_FMT(name),
			 SLICE_FMT(digest));
}

int pull_image(struct draft *draft, const struct registry_options *options,
	       const char *reference, const char *name, struct template **out,
	       struct err *e)
{
	AUTO(registry_freep) struct registry *registry = NULL;
	AUTO(arena_fini) struct arena arena = {0};
	struct pull p = {{fetch_document, fetch_layer}, draft};
	struct manifest manifest = {0};
	struct remote image;

	if (remote_parse(slice_str(reference), &image, e) < 0 ||
	    draft_check_name(name, e) < 0 ||
	    registry_new(options, &image, &registry, e) < 0)
		return -1;
	p.registry = registry;
	p.most = draft_allowance(draft, UINT64_MAX).max_bytes;
	if (fetch_image(&p, &image, name, &arena, &manifest, e) < 0 ||
	    draft_commit(draft, &manifest, name, out, e) < 0)
		return err_wrap(e, "pull %s", reference);
	return 0;
}

struct web_options pull_web_options(const struct spec *spec)
{
	return (struct web_options){&spec->settings.net, spec->upstream_roots,
				    .stall_ms = STALL_MS};
}

int pull_read_options(const struct cli_args *args, struct spec *spec,
		      struct registry_options *out, struct err *e)
{
	const char *stall = cli_value(args, "stall-timeout");

	if (settings_from_options(args, &spec->settings, e) < 0 ||
	    spec_load_roots(spec, e) < 0)
		return -1;
	*out = (struct registry_options){pull_web_options(spec)};
	out->web.plain_http = cli_flag(args, "plain-http");
	if (stall != NULL &&
	    units_duration(slice_str(stall), &out->web.stall_ms, e) < 0)
		return err_wrap(e, "--stall-timeout");
	return 0;
}
