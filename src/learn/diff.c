#include "learn/diff.h"

#include "base/json_scan.h"
#include "policy/derive.h"
#include "policy/push_rule.h"

/* One of the two policies. */
struct side {
	const struct policy *policy;
	char sign;
	struct slice document, value; /* the latter of the field in hand */
};

/* Steps through a list; anything else is a list of itself. */
static bool next_entry(struct slice *rest, bool is_list, struct slice *entry)
{
	struct slice key;

	if (is_list)
		return jscan_next(rest, &key, entry);
	*entry = TAKE_LEAVING(*rest, S(""));
	return entry->len > 0;
}

static bool has_entry(struct slice value, struct slice wanted)
{
	struct slice entry;

	for (struct slice rest = value;
	     next_entry(&rest, jscan_is_array(value), &entry);)
		if (slice_eq(entry, wanted))
			return true;
	return false;
}

static const char *remark(const struct side *s, size_t index,
			  const struct side *other)
{
	if (s->sign == '-')
		return policy_entry_meets(s->policy, index, other->policy)
			       ? ""
			       : "  # unused";
	return policy_entry_is_within(s->policy, index, other->policy)
		       ? "  # narrower"
		       : "  # new";
}

/* The entries that only s has. */
static void put_own(const struct side *s, const struct side *other,
		    bool are_allows, struct buf *out)
{
	struct slice rest = s->value, entry;

	for (size_t i = 0; next_entry(&rest, jscan_is_array(s->value), &entry);
	     i++) {
		if (has_entry(other->value, entry))
			continue;
		for (bool first = true; entry.len > 0; first = false) {
			struct slice line = slice_trim(slice_cut(&entry, '\n'));

			buf_printf(out, "%c %s%.*s%s\n", s->sign,
				   first || entry.len == 0 ? "" : "  ",
				   SLICE_FMT(line),
				   are_allows ? remark(s, i, other) : "");
		}
	}
}

static struct slice value_at(struct slice document, struct slice path)
{
	while (path.len > 0)
		document = jscan_find(document, slice_cut(&path, '.'));
	return document;
}

void diff_policies(const struct policy *old, const struct policy *new,
		   struct buf *out)
{
	static const char *const fields[] = {
		"egress.default_action",
		"egress.allow",
		"egress.deny",
		"egress.refusal",
		"tls_interception",
		"tls_interception_exemptions",
		"network_credential_rules",
		PUSH_RULES_KEY,
	};
	AUTO(buf_fini) struct buf before = buf_new(POLICY_TEXT_MAX);
	AUTO(buf_fini) struct buf after = buf_new(POLICY_TEXT_MAX);

	policy_write_json(old, &before);
	policy_write_json(new, &after);

	struct side a = {old, '-', jscan_value(buf_slice(&before))};
	struct side b = {new, '+', jscan_value(buf_slice(&after))};

	for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
		AUTO(buf_fini) struct buf lines = buf_new(out->cap);
		bool are_allows = strcmp(fields[i], "egress.allow") == 0;

		a.value = value_at(a.document, slice_str(fields[i]));
		b.value = value_at(b.document, slice_str(fields[i]));
		put_own(&a, &b, are_allows, &lines);
		put_own(&b, &a, are_allows, &lines);
		if (buf_len(&lines) > 0)
			buf_printf(out, "%s:\n", fields[i]);
		buf_put(out, buf_slice(&lines));
		out->bad |= lines.bad;
	}
}
