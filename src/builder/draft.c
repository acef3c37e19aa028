#include "builder/draft.h"

#include <errno.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "builder/staging.h"
#include "image/names.h"
#include "image/shelf.h"
#include "runtime/ids.h"

/* In the staging folder, beside the blobs, which are named by digest. */
#define SCRATCH "scratch"
#define NEW_ROOT "root"

struct draft {
	struct home home;
	const char *tenant;
	uint64_t max_bytes, max_files;
	int shelf, roots, scratch;
	struct staging staging;
	unsigned blobs_begun;
};

struct blob {
	struct draft *draft;
	char *name; /* until it is finished */
	int fd;
	EVP_MD_CTX *hash;
};

static int read_limits(struct draft *d, const struct cli_args *args,
		       struct err *e)
{
	const char *size = cli_value(args, "max-size");
	const char *files = cli_value(args, "max-files");

	if (size != NULL && units_size(slice_str(size), &d->max_bytes, e) < 0)
		return err_wrap(e, "--max-size");
	if (files != NULL &&
	    !slice_to_u64(slice_str(files), INT32_MAX, &d->max_files))
		return err_set(e, ERR_INVALID, "--max-files: give a number");
	return 0;
}

int draft_begin_for(const char *home, const char *tenant, struct draft **out,
		    struct err *e)
{
	AUTO(draft_freep) struct draft *d = NEW(struct draft);

	*d = (struct draft){.home.fd = -1,
			    .tenant = tenant != NULL ? tenant : "default",
			    .shelf = -1,
			    .roots = -1,
			    .scratch = -1,
			    .staging = STAGING_NONE};
	if (names_check_tenant(d->tenant, e) < 0 ||
	    (home != NULL ? home_open_at(home, &d->home, e)
			  : home_open(&d->home, e)) < 0 ||
	    (d->shelf = home_subfolder(d->home.fd, SHELF, e)) < 0 ||
	    (d->roots = home_subfolder(d->shelf, SHELF_ROOTS, e)) < 0 ||
	    staging_begin(d->shelf, &d->staging, e) < 0 ||
	    (d->scratch = home_subfolder(d->staging.fd, SCRATCH, e)) < 0)
		return -1;
	*out = TAKE(d);
	return 0;
}

int draft_begin(const struct cli_args *args, struct draft **out, struct err *e)
{
	AUTO(draft_freep) struct draft *d = NULL;

	if (draft_begin_for(NULL, cli_value(args, "tenant"), &d, e) < 0 ||
	    read_limits(d, args, e) < 0)
		return -1;
	*out = TAKE(d);
	return 0;
}

void draft_free(struct draft *d)
{
	if (d == NULL)
		return;
	closep(&d->scratch);
	staging_end(&d->staging);
	closep(&d->roots);
	closep(&d->shelf);
	home_close(&d->home);
	free(d);
}

const struct home *draft_home(const struct draft *d)
{
	return &d->home;
}

const char *draft_tenant(const struct draft *d)
{
	return d->tenant;
}

int draft_scratch(const struct draft *d)
{
	return d->scratch;
}

struct allowance draft_allowance(const struct draft *d, uint64_t packed_bytes)
{
	return allowance_new(d->max_bytes, d->max_files, packed_bytes);
}

void draft_limit(struct draft *d, const struct allowance *allowance)
{
	d->max_bytes = allowance->max_bytes;
}

static void format_digest(const uint8_t sum[static SHA256_DIGEST_LENGTH],
			  char out[static DIGEST_SIZE])
{
	struct buf text = buf_over(out, DIGEST_SIZE);

	buf_str(&text, DIGEST_PREFIX);
	text_hex(&text, slice_of(sum, SHA256_DIGEST_LENGTH));
	buf_u8(&text, '\0');
}

void digest_of(struct slice data, char out[static DIGEST_SIZE])
{
	uint8_t sum[SHA256_DIGEST_LENGTH];

	REQUIRE(SHA256(data.ptr, data.len, sum) != NULL);
	format_digest(sum, out);
}

int digest_check(const char *expected, const char *actual, struct err *e)
{
	if (expected != NULL && strcmp(expected, actual) != 0)
		return err_set(e, ERR_INVALID,
			       "wrong digest: what should be %.100s is %s",
			       expected, actual);
	return 0;
}

int blob_begin(struct draft *d, struct blob **out, struct err *e)
{
	AUTO(blob_freep) struct blob *b = NEW(struct blob);

	b->draft = d;
	b->name = xasprintf("blob-%u", d->blobs_begun++);
	b->hash = EVP_MD_CTX_new();
	REQUIRE(b->hash != NULL && EVP_DigestInit(b->hash, EVP_sha256()) == 1);
	b->fd = openat(d->staging.fd, b->name,
		       O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
	if (b->fd < 0)
		return err_sys(e, "make a file for a layer");
	*out = TAKE(b);
	return 0;
}

int blob_write(struct blob *b, struct slice data, struct err *e)
{
	REQUIRE(EVP_DigestUpdate(b->hash, data.ptr, data.len) == 1);
	if (fd_write_all(b->fd, data, e) < 0)
		return err_wrap(e, "keep a layer");
	return 0;
}

int blob_finish(struct blob *b, const char *expected,
		char digest[static DIGEST_SIZE], struct err *e)
{
	int folder = b->draft->staging.fd;
	uint8_t sum[SHA256_DIGEST_LENGTH];
	char actual[DIGEST_SIZE];

	REQUIRE(EVP_DigestFinal(b->hash, sum, NULL) == 1);
	format_digest(sum, actual);
	if (digest_check(expected, actual, e) < 0)
		return -1;
	if (renameat(folder, b->name, folder, digest_hex(actual)) < 0)
		return err_sys(e, "keep a layer");
	memcpy(digest, actual, DIGEST_SIZE);
	return 0;
}

void blob_free(struct blob *b)
{
	if (b == NULL)
		return;
	unlinkat(b->draft->staging.fd, b->name, 0);
	closep(&b->fd);
	EVP_MD_CTX_free(b->hash);
	free(b->name);
	free(b);
}

int draft_put(struct draft *d, int fd, const char *expected,
	      char digest[static DIGEST_SIZE], struct err *e)
{
	AUTO(blob_freep) struct blob *b = NULL;
	uint8_t chunk[64 * KIB];
	ssize_t len;

	if (blob_begin(d, &b, e) < 0)
		return -1;
	while ((len = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)))) > 0)
		if (blob_write(b, slice_of(chunk, (size_t)len), e) < 0)
			return -1;
	return len < 0 ? err_sys(e, "read")
		       : blob_finish(b, expected, digest, e);
}

int draft_open_blob(const struct draft *d, const char *digest, struct err *e)
{
	REQUIRE(digest_is_valid(digest));

	int fd =
		openat(d->staging.fd, digest_hex(digest), O_RDONLY | O_CLOEXEC);
	return fd < 0 ? err_sys(e, "open %s", digest) : fd;
}

/* Links a blob into a folder, if the template of that name in roots has it. */
static bool borrow(const struct draft *d, const char *root, const char *digest,
		   int into)
{
	AUTO(freep) char *path = xasprintf("%s/%s", root, digest_hex(digest));

	return linkat(d->roots, path, into, digest_hex(digest), 0) == 0 ||
	       errno == EEXIST;
}

struct wanted_blob {
	const struct draft *draft;
	const char *digest;
};

static int on_lender(void *arg, const struct label *found, UNUSED int folder,
		     UNUSED struct err *e)
{
	const struct wanted_blob *w = arg;

	return borrow(w->draft, digest_hex(found->digest), w->digest,
		      w->draft->staging.fd);
}

/* Not another tenant's: to know a digest is no proof of having the content. */
bool draft_has_blob(struct draft *d, const char *digest)
{
	struct wanted_blob wanted = {d, digest};
	struct err ignored;

	return digest_is_valid(digest) &&
	       (faccessat(d->staging.fd, digest_hex(digest), F_OK, 0) == 0 ||
		names_each(d->shelf, d->tenant, &(struct label){0},
			   (struct name_visitor){on_lender, &wanted},
			   &ignored) > 0);
}

/* Another template's copy comes first, so that the disk holds only one. */
static int link_layer(const struct draft *d, const char *digest, int root,
		      struct err *e)
{
	AUTO(closedirp) DIR *others = dir_list(d->roots, ".");
	const char *name = digest_hex(digest);

	for (const char *other; (other = dir_next(others)) != NULL;)
		if (borrow(d, other, digest, root))
			return 0;
	if (linkat(d->staging.fd, name, root, name, 0) < 0 && errno != EEXIST)
		return err_sys(e, "layer %s", digest);
	return 0;
}

static int stage_root(struct draft *d, const struct manifest *m,
		      struct slice text, struct err *e)
{
	if (subids_remove(d->staging.fd, NEW_ROOT, e) < 0)
		return -1;

	AUTO(closep) int root = home_subfolder(d->staging.fd, NEW_ROOT, e);
	if (root < 0)
		return -1;
	for (size_t i = 0; i < m->layer_count; i++)
		if (link_layer(d, m->layers[i], root, e) < 0)
			return -1;
	return file_write(root, ROOT_MANIFEST, text, 0400, e);
}

static int make_root(struct draft *d, const struct manifest *m,
		     struct slice text, const char *digest,
		     struct template **out, struct err *e)
{
	AUTO(template_freep) struct template *t = NULL;
	struct errand errand = {.kind = ERRAND_DERIVE,
				.folder = true,
				.block = !m->step,
				.owner = ids_template_owner(),
				.max_bytes = d->max_bytes,
				.max_files = d->max_files};

	if (stage_root(d, m, text, e) < 0 ||
	    shelf_load(d->staging.fd, NEW_ROOT, digest, &t, e) < 0 ||
	    shelf_errand(&errand, d->shelf, t->fd, e) < 0)
		return -1;
	if (renameat(d->staging.fd, NEW_ROOT, d->roots, digest_hex(digest)) < 0)
		return errno == ENOTEMPTY ? shelf_open(d->shelf, digest, out, e)
					  : err_sys(e, "keep the template");
	*out = TAKE(t);
	return 0;
}

static int commit(struct draft *d, const struct manifest *m, struct label *name,
		  struct template **out, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(MANIFEST_TEXT_MAX);
	AUTO(template_freep) struct template *t = NULL;

	if (manifest_write(m, &text, e) < 0)
		return -1;
	digest_of(buf_slice(&text), name->digest);
	if (shelf_open(d->shelf, name->digest, &t, e) < 0 &&
	    (e->code != ERR_NOT_FOUND ||
	     make_root(d, m, buf_slice(&text), name->digest, &t, e) < 0))
		return -1;
	if (names_set(d->shelf, d->tenant, name, e) < 0)
		return -1;
	*out = TAKE(t);
	return 0;
}

int draft_check_name(const char *name, struct err *e)
{
	return label_parse_new(name, &(struct label){0}, e);
}

int draft_commit(struct draft *d, const struct manifest *m, const char *name,
		 struct template **out, struct err *e)
{
	struct manifest whole = *m;
	struct label r;

	whole.step = false;
	return label_parse_new(name, &r, e) < 0 ? -1
						: commit(d, &whole, &r, out, e);
}

static struct label step_name(const char *key)
{
	struct label r = {NAME_OF_STEPS};

	REQUIRE(digest_is_valid(key));
	snprintf(r.tag, sizeof(r.tag), "%s", digest_hex(key));
	return r;
}

int draft_commit_step(struct draft *d, const struct manifest *m,
		      const char *key, struct template **out, struct err *e)
{
	struct manifest step = *m;
	struct label r = step_name(key);

	step.step = true;
	return commit(d, &step, &r, out, e);
}

static int on_step(void *arg, const struct label *found, UNUSED int folder,
		   UNUSED struct err *e)
{
	*(struct label *)arg = *found;
	return 1;
}

struct template *draft_find_step(struct draft *d, const char *key)
{
	struct label wanted = step_name(key), found;
	AUTO(template_freep) struct template *t = NULL;
	struct err ignored;

	/* A prune may have taken its name before we held it. */
	if (names_each(d->shelf, d->tenant, &wanted,
		       (struct name_visitor){on_step, &found}, &ignored) < 1 ||
	    shelf_open(d->shelf, found.digest, &t, &ignored) < 0 ||
	    names_set(d->shelf, d->tenant, &found, &ignored) < 0)
		return NULL;
	return TAKE(t);
}
