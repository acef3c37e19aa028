/* A secret in a query parameter. */
#include "policy/field.h"
#include "policy/kind.h"

#define PARAMETER_LEN 48

static int read_binding(const struct doc *d, struct arena *arena,
			struct binding *b, struct err *e)
{
	static const char *const keys[] = {"parameter_name",
					   "credential_reference_id", NULL};
	const struct doc *parameter = NULL;
	struct slice name;

	if (field_map(d, keys, e) < 0 ||
	    doc_require(d, "parameter_name", &parameter, e) < 0 ||
	    field_text(parameter, PARAMETER_LEN, &name, e) < 0)
		return -1;
	if (!field_is_word(name, "_-.") ||
	    !ascii_is_alnum(name.ptr[name.len - 1]))
		return doc_fail(
			parameter, e,
			"write the parameter's name alone, as in api_key");
	b->parameter = arena_str(arena, name);
	return field_reference(d, arena, &b->reference, e);
}

static void write_binding(struct buf *out, const struct binding *b)
{
	kind_put(out, "{\"parameter_name\": ", b->parameter);
	kind_put(out, ", \"credential_reference_id\": ", b->reference);
	buf_str(out, "}");
}

const struct kind kind_query = {
	.key = "credential_query_bindings",
	.is_list = true,
	.read = read_binding,
	.write = write_binding,
};
