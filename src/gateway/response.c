#include "gateway/response.h"

static bool is_unwanted(struct slice name, const void *treatment)
{
	const struct treatment *t = treatment;

	/* It would send the client to QUIC, which does not get out. */
	if (slice_eq_nocase(name, S("alt-svc")))
		return true;
	/* A session that a secret has earned is as good as the secret. */
	return t->carries_secret && (slice_eq_nocase(name, S("set-cookie")) ||
				     slice_eq_nocase(name, S("set-cookie2")));
}

/* A gRPC call fails unless its binary fields are base64: mask with zeros. */
static unsigned scrub_value(const struct scrubber *s, struct http_field *f,
			    struct arena *arena)
{
	unsigned hits = scrub_text(s, &f->value, arena);

	if (hits == 0 || !slice_ends(f->name, S("-bin")))
		return hits;
	uint8_t *digits = arena_alloc(arena, f->value.len, 1);
	for (size_t i = 0; i < f->value.len; i++)
		digits[i] = f->value.ptr[i] == '*' ? 'A' : f->value.ptr[i];
	f->value.ptr = digits;
	return hits;
}

unsigned response_clean(struct http_msg *m, const struct treatment *t,
			const struct scrubber *s)
{
	unsigned hits = 0;

	http_remove_if(m, is_unwanted, t);
	if (!t->scrubbed)
		return 0;
	hits += scrub_text(s, &m->reason, &m->arena);
	for (size_t i = 0; i < m->nfields; i++) {
		hits += scrub_text(s, &m->fields[i].name, &m->arena);
		hits += scrub_value(s, &m->fields[i], &m->arena);
	}
	return hits;
}

static int read_coding(const struct http_msg *m, enum filter_coding *out,
		       struct err *e)
{
	const struct http_field *f = NULL;

	*out = FILTER_IDENTITY;
	while ((f = http_next(m, S("content-encoding"), f))) {
		for (struct slice rest = f->value; rest.len > 0;) {
			struct slice name = slice_trim(slice_cut(&rest, ','));
			enum filter_coding coding = FILTER_IDENTITY;

			if (name.len > 0 && !filter_coding_parse(name, &coding))
				return err_set(e, ERR_INVALID,
					       "its content coding is unknown");
			if (coding != FILTER_IDENTITY &&
			    *out != FILTER_IDENTITY)
				return err_set(e, ERR_INVALID,
					       "it is compressed twice");
			if (coding != FILTER_IDENTITY)
				*out = coding;
		}
	}
	return 0;
}

static bool has_other_than_identity(const struct http_msg *m, struct slice name)
{
	for (const struct http_field *f = NULL; (f = http_next(m, name, f));)
		if (f->value.len > 0 &&
		    !slice_eq_nocase(f->value, S("identity")))
			return true;
	return false;
}

/*
 * A search stops at the end of each message. Real gRPC states no length; a
 * stored file that the guest has labelled so could put an end inside a secret.
 */
static bool is_grpc(const struct http_msg *m)
{
	struct slice type = http_value(m, S("content-type"));

	if (m->has_length)
		return false;
	return slice_eq_nocase(type, S("application/grpc")) ||
	       slice_starts_nocase(type, S("application/grpc+"));
}

static int read_framing(const struct http_msg *m, enum filter_framing *out,
			struct err *e)
{
	*out = is_grpc(m) ? FILTER_GRPC : FILTER_BYTES;
	if (m->websocket)
		*out = FILTER_WEBSOCKET;
	if ((*out != FILTER_GRPC &&
	     has_other_than_identity(m, S("grpc-encoding"))) ||
	    has_other_than_identity(m, S("connect-content-encoding")) ||
	    has_other_than_identity(m, S("sec-websocket-extensions")))
		return err_set(e, ERR_INVALID,
			       "its messages are compressed, unasked");
	return 0;
}

/*
 * One that we cannot read may go unused: the filter sees each message's flag.
 */
static int read_grpc_coding(const struct http_msg *m,
			    enum filter_coding *coding, struct err *e)
{
	if (*coding != FILTER_IDENTITY)
		return err_set(e, ERR_INVALID,
			       "it is gRPC, yet has a content coding");
	if (!filter_coding_parse(http_value(m, S("grpc-encoding")), coding))
		*coding = FILTER_IDENTITY;
	return 0;
}

static bool is_aws_checksum(struct slice name, UNUSED const void *arg)
{
	return slice_starts_nocase(name, S("x-amz-checksum-")) ||
	       slice_eq_nocase(name, S("x-amz-crc32"));
}

static void describe_decoded(struct http_msg *m)
{
	m->has_length = false;
	http_remove(m, S("content-encoding"));
	http_remove(m, S("grpc-encoding"));
	http_remove(m, S("content-md5"));
	http_remove(m, S("content-digest"));
	http_remove(m, S("repr-digest"));
	http_remove(m, S("digest"));
	http_remove_if(m, is_aws_checksum, NULL);
}

int response_filter(struct http_msg *head, const struct scrubber *s,
		    struct filter **out, struct err *e)
{
	enum filter_coding coding = FILTER_IDENTITY;
	enum filter_framing framing = FILTER_BYTES;

	*out = NULL;
	if (read_coding(head, &coding, e) < 0 ||
	    read_framing(head, &framing, e) < 0 ||
	    (framing == FILTER_GRPC && read_grpc_coding(head, &coding, e) < 0))
		return head->has_body
			       ? err_wrap(e, "the response cannot be scrubbed")
			       : 0;
	if (coding != FILTER_IDENTITY)
		describe_decoded(head);
	if (head->has_body)
		*out = filter_new(s, coding, framing);
	return 0;
}
