#include "wire/action_json.h"

#include <jansson.h>

#include "base/json_weight.h"

#define NAME_KEY "action"
#define REQUEST_WEIGHT_MAX (4 * MIB) /* a guest sends many a second */
#define VALUE_WEIGHT_MAX (64 * MIB)

/* jansson's own words quote the text, which must not reach a log. */
static const char *fault_of(const json_error_t *why)
{
	switch (json_error_code(why)) {
	case json_error_duplicate_key:
		return "the JSON repeats a key";
	case json_error_numeric_overflow:
		return "the JSON has a number over 1e308";
	case json_error_stack_overflow:
		return "the JSON is nested too deeply";
	default:
		return "malformed JSON";
	}
}

static json_t *load(struct slice text, size_t weight_max, struct err *e)
{
	if (json_weight(text) > weight_max) {
		err_fill(e, ERR_INVALID, "the JSON has too many values");
		return NULL;
	}
	/* jansson overlooks one that follows a number. */
	if (slice_has(text, '\0')) {
		err_fill(e, ERR_INVALID, "malformed JSON: it holds a NUL");
		return NULL;
	}

	json_error_t why;
	json_t *value =
		json_loadb(text.len > 0 ? (const char *)text.ptr : "", text.len,
			   JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL |
				   JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL,
			   &why);

	if (value == NULL)
		err_fill(e, ERR_INVALID, "%s at byte %d", fault_of(&why),
			 why.position);
	return value;
}

int action_json_check(struct slice text, struct err *e)
{
	json_auto_t *value = load(text, VALUE_WEIGHT_MAX, e);

	return value != NULL ? 0 : -1;
}

/* Go and .NET readers take "Action" for "action", and keep the last. */
static bool has_lookalike(json_t *request)
{
	const char *key = NULL;
	json_t *value = NULL;

	json_object_foreach(request, key, value) {
		if (strcasecmp(key, NAME_KEY) == 0 &&
		    strcmp(key, NAME_KEY) != 0)
			return true;
	}
	return false;
}

int action_json_name(struct slice request,
		     char name[static ACTION_NAME_LEN + 1], struct err *e)
{
	json_auto_t *value = load(request, REQUEST_WEIGHT_MAX, e);

	if (value == NULL)
		return -1;

	const json_t *member = json_object_get(value, NAME_KEY);
	struct slice text =
		slice_of(json_string_value(member), json_string_length(member));

	if (!json_is_string(member))
		return err_set(e, ERR_INVALID,
			       "a request is {\"action\": NAME, ...}");
	if (has_lookalike(value))
		return err_set(e, ERR_INVALID,
			       "the key \"action\" is there in two cases");
	if (action_name_check(text, e) < 0)
		return -1;
	REQUIRE(slice_to_str(text, name, ACTION_NAME_LEN + 1));
	return 0;
}
