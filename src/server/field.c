#include "server/field.h"

#include <inttypes.h>

#include "base/mem.h"
#include "base/units.h"
#include "policy/policy.h"

/*
 * Less than a file may have: it is parsed while others wait for the database.
 */
#define ENV_ENTRIES_MAX 256
#define ENV_KEY_MAX 128
#define ENV_VALUE_MAX (8 * KIB)
#define ENV_TOTAL_MAX (64 * KIB)

#define wrong_shape(c, f, what)                                                \
	call_fail_field(c, API_SHAPE, (f)->name, "%s must be %s", (f)->name,   \
			what)
#define wrong_value(c, f, fmt, ...)                                            \
	call_fail_field(c, API_INVALID, (f)->name, "%s " fmt, (f)->name,       \
			##__VA_ARGS__)

static json_t *look_up(const struct call *c, const struct field *f)
{
	json_t *value = f->in != NULL ? f->in : c->json;

	for (struct slice rest = slice_str(f->name); rest.len > 0;) {
		struct slice key = slice_cut(&rest, '.');

		if (f->in == NULL || rest.len == 0)
			value = json_object_getn(value, (const char *)key.ptr,
						 key.len);
	}
	return json_is_null(value) ? NULL : value;
}

/* Returns 1 if it is there, and 0 if it need not be. */
static int find(struct call *c, const struct field *f, json_type type,
		const char *what, json_t **out)
{
	*out = look_up(c, f);
	if (*out == NULL && f->required)
		return call_fail_field(c, API_SHAPE, f->name, "%s is required",
				       f->name);
	if (*out == NULL)
		return 0;
	if ((json_is_false(*out) ? JSON_TRUE : json_typeof(*out)) != type)
		return wrong_shape(c, f, what);
	return 1;
}

static int check_range(struct call *c, const struct field *f, int64_t n,
		       const char *unit)
{
	if (n < f->min)
		return wrong_value(c, f, "must be at least %" PRId64 "%s",
				   f->min, unit);
	if (f->max != 0 && n > f->max)
		return wrong_value(c, f, "must be at most %" PRId64 "%s",
				   f->max, unit);
	return 0;
}

static int check_text(struct call *c, const struct field *f,
		      const json_t *string)
{
	return slice_has(json_slice(string), '\0')
		       ? wrong_value(c, f, "must hold no NUL")
		       : 0;
}

int field_string(struct call *c, const struct field *f, const char **out)
{
	json_t *value;
	int found = find(c, f, JSON_STRING, "a string", &value);

	if (found <= 0)
		return found;
	if (check_text(c, f, value) < 0 ||
	    check_range(c, f, (int64_t)json_string_length(value),
			" bytes long") < 0)
		return -1;
	*out = json_string_value(value);
	return 0;
}

int field_int(struct call *c, const struct field *f, int64_t *out)
{
	json_t *value;
	int found = find(c, f, JSON_INTEGER, "a whole number", &value);

	if (found <= 0)
		return found;
	*out = json_integer_value(value);
	return check_range(c, f, *out, "");
}

int field_bool(struct call *c, const struct field *f, bool *out)
{
	json_t *value;
	int found = find(c, f, JSON_TRUE, "true or false", &value);

	if (found <= 0)
		return found;
	*out = json_is_true(value);
	return 0;
}

int field_object(struct call *c, const struct field *f, json_t **out)
{
	json_t *value;
	int found = find(c, f, JSON_OBJECT, "an object", &value);

	if (found <= 0)
		return found;
	*out = value;
	return check_range(c, f, (int64_t)json_object_size(value), " entries");
}

int field_array(struct call *c, const struct field *f, json_t **out)
{
	json_t *value;
	int found = find(c, f, JSON_ARRAY, "an array", &value);

	if (found <= 0)
		return found;
	*out = value;
	return check_range(c, f, (int64_t)json_array_size(value), " items");
}

int field_strings(struct call *c, const struct field *f, struct strings *out)
{
	json_t *array = NULL, *item;
	size_t i;

	if (field_array(c, f, &array) < 0)
		return -1;
	json_array_foreach(array, i, item) {
		if (!json_is_string(item))
			return wrong_shape(c, f, "an array of strings");
		if (check_text(c, f, item) < 0)
			return -1;
		strings_add(out, &c->arena, json_slice(item));
	}
	return 0;
}

int field_choice(struct call *c, const struct field *f,
		 const char *const *words, int *out)
{
	char room[256];
	struct buf listed = buf_over(room, sizeof(room));
	const char *word = NULL;

	if (field_string(c, f, &word) < 0)
		return -1;
	if (word == NULL)
		return 0;
	for (int i = 0; words[i] != NULL; i++) {
		if (strcmp(word, words[i]) == 0) {
			*out = i;
			return 0;
		}
		buf_printf(&listed, "%s%s", i > 0 ? ", " : "", words[i]);
	}
	return wrong_value(c, f, "must be one of: %.*s",
			   SLICE_FMT(buf_slice(&listed)));
}

int field_duration(struct call *c, const struct field *f, int64_t *out)
{
	const char *what = "a duration such as \"30s\" or \"1.5m\"";
	json_t *value;
	int found = find(c, f, JSON_STRING, what, &value);
	uint64_t ms = 0;
	struct err e;

	if (found <= 0)
		return found;
	struct slice text = json_slice(value);
	if (text.len == 0 || !slice_has(S("smhd"), text.ptr[text.len - 1]) ||
	    units_duration(text, &ms, &e) < 0 || ms == 0 ||
	    ms > DURATION_MAX_MS)
		return wrong_value(
			c, f, "must be %s, above zero and within ten years",
			what);
	*out = (int64_t)ms;

	char bound[UNITS_TEXT_SIZE];
	if (*out < f->min)
		return wrong_value(
			c, f, "must be at least %s",
			units_format_duration((uint64_t)f->min, bound));
	if (f->max != 0 && *out > f->max)
		return wrong_value(
			c, f, "must be at most %s",
			units_format_duration((uint64_t)f->max, bound));
	return 0;
}

static int add_variable(struct call *c, const struct field *f, const char *key,
			const json_t *value, struct strings *out)
{
	if (!json_is_string(value))
		return wrong_shape(c, f, "an object of strings");
	if (key[0] == '\0' || strchr(key, '=') != NULL ||
	    strlen(key) > ENV_KEY_MAX)
		return wrong_value(
			c, f, "must have names of 1 to %d bytes, with no \"=\"",
			ENV_KEY_MAX);
	if (json_string_length(value) > ENV_VALUE_MAX)
		return wrong_value(c, f, "has a value for %s of over %zu bytes",
				   key, ENV_VALUE_MAX);
	if (check_text(c, f, value) < 0)
		return -1;
	AUTO(freep)
	char *pair = xasprintf("%s=%s", key, json_string_value(value));
	strings_add(out, &c->arena, slice_str(pair));
	return 0;
}

int field_env(struct call *c, const struct field *f, struct strings *out)
{
	json_t *object = NULL, *value;
	const char *key;
	size_t total = 0;

	if (field_object(c,
			 FIELD(f->name, f->required, 0, ENV_ENTRIES_MAX, f->in),
			 &object) < 0)
		return -1;
	json_object_foreach(object, key, value) {
		if (add_variable(c, f, key, value, out) < 0)
			return -1;
		total += strlen(key) + json_string_length(value);
		if (total > ENV_TOTAL_MAX)
			return wrong_value(c, f,
					   "must be at most %zu bytes in all",
					   ENV_TOTAL_MAX);
	}
	return 0;
}

int field_policy(struct call *c, const struct field *f, const char **out)
{
	AUTO(buf_fini) struct buf text = buf_new(POLICY_BYTES_MAX);
	AUTO(policy_freep) struct policy *policy = NULL;
	json_t *object = NULL;
	struct err e;

	if (field_object(c, f, &object) < 0)
		return -1;
	if (object == NULL)
		return 0;
	json_put(&text, object);
	if (!text.bad && policy_parse(buf_slice(&text), &policy, &e) < 0) {
		/* The line is in our text, not the caller's. */
		const char *cause = e.text;

		if (slice_starts(slice_str(cause), S("line 1: ")))
			cause += strlen("line 1: ");
		return call_fail_field(c, API_SHAPE, f->name, "%s: %s", f->name,
				       cause);
	}
	if (policy != NULL) {
		buf_clear(&text);
		policy_write_json(policy, &text);
	}
	if (text.bad)
		return wrong_value(c, f, "must be at most %zu bytes",
				   POLICY_BYTES_MAX);
	*out = arena_str(&c->arena, buf_slice(&text));
	return 0;
}
