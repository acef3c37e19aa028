#include "command/indexes.h"

#include "base/json_scan.h"
#include "policy/field.h"

void indexes_fini(struct indexes *list)
{
	arena_fini(&list->arena);
}

static void add(struct indexes *list, enum index_kind kind, struct slice label,
		struct slice text)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->items[i].kind == kind &&
		    slice_eq(list->items[i].label, label) &&
		    slice_eq(list->items[i].text, text))
			return;
	if (list->count == INDEXES_MAX)
		list->overflowed = true;
	else
		list->items[list->count++] =
			(struct index){kind, arena_copy(&list->arena, label),
				       arena_copy(&list->arena, text)};
}

/* From lines such as global.index-url='URL'. Later sections win. */
static struct slice pip_setting(struct slice report, struct slice name)
{
	static const struct slice sections[] = {
		S_INIT("default"), S_INIT("global"), S_INIT("install"),
		S_INIT(":env:")};
	struct slice found = {0};

	for (size_t i = 0; i < ARRAY_LEN(sections); i++) {
		for (struct slice rest = report; rest.len > 0;) {
			struct slice line = slice_cut(&rest, '\n');

			if (slice_eq(slice_cut(&line, '.'), sections[i]) &&
			    slice_eq(slice_cut(&line, '='), name) &&
			    line.len > strlen("''"))
				found = slice_of(line.ptr + 1, line.len - 2);
		}
	}
	return found;
}

/* Words are parted by spaces, or by line ends, which Python writes as \n. */
static struct slice pip_word(struct slice *rest)
{
	size_t len = MIN(slice_find(*rest, ' '), slice_find(*rest, '\\'));
	struct slice word = slice_head(*rest, len);

	*rest = slice_skip(*rest, len);
	*rest = slice_skip(*rest, slice_starts(*rest, S(" ")) ? 1 : 2);
	return word;
}

void indexes_read_pip(struct indexes *list, struct slice report)
{
	struct slice first = pip_setting(report, S("index-url"));
	struct slice rest = pip_setting(report, S("extra-index-url"));

	list->pip_default = arena_copy(&list->arena,
				       pip_setting(report, S("built-in-url")));
	list->pip_files = arena_copy(&list->arena,
				     pip_setting(report, S("built-in-files")));
	add(list, INDEX_PIP, S(""), first.len > 0 ? first : list->pip_default);
	while (rest.len > 0) {
		struct slice word = pip_word(&rest);

		if (word.len > 0)
			add(list, INDEX_PIP_EXTRA, S(""), word);
	}
}

static bool is_registry(struct slice key)
{
	return slice_eq(key, S("registry")) ||
	       (slice_starts(key, S("@")) && slice_ends(key, S(":registry")) &&
		field_is_word(key, "@:-._~"));
}

void indexes_read_npm(struct indexes *list, struct slice report)
{
	struct slice rest = jscan_value(report), key, value;

	if (!jscan_is_object(rest))
		return;
	/* A recent npm leaves out a URL that has a password. */
	if (jscan_get(rest, "registry").len == 0)
		add(list, INDEX_NPM, S("registry"), S(""));
	while (jscan_next(&rest, &key, &value)) {
		AUTO(buf_fini) struct buf name = buf_new(URL_MAX);
		AUTO(buf_fini) struct buf text = buf_new_wiped(URL_MAX);

		if (jscan_string(&name, key) && is_registry(buf_slice(&name)) &&
		    jscan_string(&text, value))
			add(list, INDEX_NPM, buf_slice(&name),
			    buf_slice(&text));
	}
}

void indexes_read_apt(struct indexes *list, struct slice report)
{
	while (report.len > 0) {
		struct slice label = slice_cut(&report, '\n');
		struct slice text = slice_cut(&label, ' ');

		/* A flat repository has no component to fill in. */
		if (text.len > 0)
			add(list, INDEX_APT,
			    field_is_word(label, " -._") ? label : S(""), text);
	}
}

bool index_url(struct slice text, struct arena *arena, struct url *out,
	       bool *had_login)
{
	struct slice scheme =
		slice_head(text, slice_find(text, ':') + strlen("://"));
	struct slice rest = slice_skip(text, scheme.len);
	struct err ignored; /* it may quote a part of a password */

	*had_login = false;
	while (slice_find(rest, '@') < slice_find(rest, '/')) {
		slice_cut(&rest, '@');
		*had_login = true;
	}
	return !slice_has(rest, '@') && !slice_has(rest, '?') &&
	       url_parse(arena_join(arena, scheme, rest), "", out, &ignored) ==
		       0;
}
