#include "gateway/roots.h"

#include <openssl/err.h>
#include <openssl/x509.h>

#include "base/mem.h"
#include "base/pem.h"
#include "base/text.h"

#define TEXT_MAX (8 * MIB)

struct root {
	struct root *next;
	struct buf der;
};

struct roots {
	struct buf pem; /* not yet decoded */
	struct root *unloaded;
};

struct roots *roots_new(void)
{
	struct roots *r = NEW(struct roots);

	r->pem = buf_new(TEXT_MAX);
	return r;
}

/* Returns the next. */
static struct root *root_free(struct root *root)
{
	struct root *next = root->next;

	buf_fini(&root->der);
	free(root);
	return next;
}

void roots_free(struct roots *r)
{
	while (r->unloaded != NULL)
		r->unloaded = root_free(r->unloaded);
	buf_fini(&r->pem);
	free(r);
}

int roots_add(struct roots *r, struct slice pem, struct err *e)
{
	buf_put(&r->pem, S("\n"));
	buf_put(&r->pem, pem);
	return r->pem.bad ? err_set(e, ERR_LIMIT, "too many roots") : 0;
}

static void decode(struct roots *r)
{
	struct slice rest = buf_slice(&r->pem), base64;

	while (pem_next_certificate(&rest, &base64)) {
		struct root *root = NEW(struct root);

		*root = (struct root){r->unloaded, buf_new(base64.len)};
		if (text_unbase64(&root->der, base64) &&
		    buf_len(&root->der) > 0)
			r->unloaded = root;
		else
			root_free(root);
	}
	buf_fini(&r->pem);
}

static void load(struct slice der, X509_STORE *store)
{
	X509 *root = d2i_X509(NULL, &der.ptr, (long)der.len);

	if (root != NULL)
		X509_STORE_add_cert(store, root);
	X509_free(root);
}

/*
 * RFC 5280, 4.1.2.4: an issuer's name is encoded just as in its own
 * certificate. A root that merely mentions the name is loaded for nothing,
 * which is harmless: it was trusted anyway.
 */
void roots_load_issuers(struct roots *r, const X509 *certificate,
			X509_STORE *store)
{
	const uint8_t *name = NULL;
	size_t name_len = 0;

	if (!X509_NAME_get0_der(X509_get_issuer_name(certificate), &name,
				&name_len))
		return;
	decode(r);
	ERR_set_mark();
	for (struct root **at = &r->unloaded; *at != NULL;) {
		struct slice der = buf_slice(&(*at)->der);

		if (slice_holds(der, slice_of(name, name_len))) {
			load(der, store);
			*at = root_free(*at);
		} else {
			at = &(*at)->next;
		}
	}
	ERR_pop_to_mark();
}
