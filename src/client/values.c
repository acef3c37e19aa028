#include "client/values.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

const char *text_of(const json_t *object, const char *name)
{
	const char *text = json_string_value(json_object_get(object, name));

	return text != NULL ? text : "";
}

int text_new(struct slice text, const char *what, json_t **out, struct err *e)
{
	*out = json_stringn(text.len > 0 ? (const char *)text.ptr : "",
			    text.len);
	if (*out == NULL)
		return err_set(e, ERR_INVALID,
			       "%s is not UTF-8, which the API needs", what);
	return 0;
}

int text_set(json_t *object, const char *name, const char *text, struct err *e)
{
	json_t *value = NULL;

	if (text == NULL)
		return 0;
	if (text_new(slice_str(text), name, &value, e) < 0)
		return -1;
	if (json_object_set_new(object, name, value) < 0)
		return err_set(e, ERR_INVALID,
			       "a name is not UTF-8, which the API needs");
	return 0;
}

int pairs_set(json_t *object, const char *name, const struct cli_args *args,
	      const char *option, struct err *e)
{
	struct cli_list given = cli_values(args, option);
	json_auto_t *pairs = json_object();

	for (size_t i = 0; i < given.count; i++) {
		const char *pair = given.items[i], *equals = strchr(pair, '=');

		if (equals == NULL || equals == pair)
			return err_set(e, ERR_INVALID,
				       "--%s: expected NAME=VALUE", option);
		AUTO(freep)
		char *key = slice_dup(slice_of(pair, (size_t)(equals - pair)));
		if (text_set(pairs, key, equals + 1, e) < 0)
			return err_wrap(e, "--%s", option);
	}
	if (given.count > 0)
		json_object_set(object, name, pairs);
	return 0;
}

int duration_set(json_t *object, const char *name, const struct cli_args *args,
		 const char *option, struct err *e)
{
	const char *text = cli_value(args, option);
	uint64_t ms = 0;

	if (text == NULL)
		return 0;
	if (units_duration(slice_str(text), &ms, e) < 0)
		return err_wrap(e, "--%s", option);
	json_object_set_new(object, name,
			    json_sprintf("%jus", howmany(ms, 1000)));
	return 0;
}

int print_json(const json_t *value, struct err *e)
{
	AUTO(freep)
	char *text = json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII |
					       JSON_ENCODE_ANY);
	AUTO(buf_fini) struct buf line = buf_new(SIZE_MAX / 2);

	REQUIRE(text != NULL);
	buf_str(&line, text);
	buf_u8(&line, '\n');
	return cli_print(&line, e);
}

int print_text(const char *text, struct err *e)
{
	AUTO(buf_fini) struct buf line = buf_new(4 * strlen(text) + 1);

	text_printable(&line, slice_str(text));
	buf_u8(&line, '\n');
	return cli_print(&line, e);
}
