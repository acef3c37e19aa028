/* A client certificate, shown to the server in the TLS handshake. */
#include "policy/field.h"
#include "policy/kind.h"

static int read_binding(const struct doc *d, struct arena *arena,
			struct binding *b, struct err *e)
{
	static const char *const keys[] = {"credential_reference_id", NULL};

	if (field_map(d, keys, e) < 0)
		return -1;
	return field_reference(d, arena, &b->reference, e);
}

static void write_binding(struct buf *out, const struct binding *b)
{
	kind_put(out, "{\"credential_reference_id\": ", b->reference);
	buf_str(out, "}");
}

const struct kind kind_certificate = {
	.key = "client_certificate",
	.read = read_binding,
	.write = write_binding,
};
