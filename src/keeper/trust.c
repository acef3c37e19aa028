#include "keeper/trust.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/pem.h"

#define DER_SEQUENCE 0x30

static int copy_system_roots(struct buf *out, struct err *e)
{
	AUTO(buf_fini) struct buf roots = buf_new(TRUST_BUNDLE_MAX);
	const char *path = pem_system_roots();

	if (path != NULL && file_read(AT_FDCWD, path, &roots, e) < 0)
		return err_wrap(e, "read this machine's roots");
	pem_copy_certificates(out, buf_slice(&roots));
	return 0;
}

int trust_bundle(const struct trust_sources *from, struct buf *out,
		 struct err *e)
{
	if (from->ca.len > 0 && from->ca.ptr[0] == DER_SEQUENCE)
		pem_put_certificate(out, from->ca);
	else
		pem_copy_certificates(out, from->ca);
	if (buf_len(out) == 0)
		return err_set(e, ERR_INVALID,
			       "the sandbox has no CA certificate");
	if (from->relays_tls) {
		pem_copy_certificates(out, from->upstream_roots);
		if (copy_system_roots(out, e) < 0)
			return -1;
	}
	if (out->bad)
		return err_set(e, ERR_LIMIT,
			       "the roots to trust are larger than %zu bytes",
			       out->cap);
	return 0;
}
