#include "policy/kind.h"

#include "base/text.h"

const struct kind *const binding_kinds[BINDING_KINDS] = {
	[BINDING_HEADER] = &kind_header,
	[BINDING_QUERY] = &kind_query,
	[BINDING_CERTIFICATE] = &kind_certificate,
	[BINDING_AWS] = &kind_aws,
	[BINDING_POSTGRES] = &kind_postgres,
	[BINDING_SMTP] = &kind_smtp,
};

const char *binding_name(const struct binding *b)
{
	if (b->header != NULL)
		return b->header;
	return b->parameter != NULL ? b->parameter
				    : binding_kinds[b->kind]->key;
}

int binding_compare(const struct binding *a, const struct binding *b)
{
	if (a->kind != b->kind)
		return a->kind < b->kind ? -1 : 1;
	return strcmp(binding_name(a), binding_name(b));
}

void kind_put(struct buf *out, const char *lead, const char *text)
{
	buf_str(out, lead);
	text_json(out, slice_str(text));
}
