#include "policy/kind_smtp.h"

#include "base/text.h"
#include "policy/field.h"
#include "policy/kind.h"
#include "policy/mailbox.h"

#define PATTERNS_MAX 256

static const char *const tls_words[] = {"starttls", "implicit", NULL};
static const char *const auth_words[] = {"password", "xoauth2", NULL};

bool smtp_patterns_cover(const struct smtp_patterns *p, struct slice inner)
{
	for (size_t i = 0; i < p->count; i++)
		if (mailbox_covers(p->items[i], inner))
			return true;
	return false;
}

bool smtp_same_login(const struct smtp_terms *a, const struct smtp_terms *b)
{
	return strcmp(a->user, b->user) == 0 &&
	       a->implicit_tls == b->implicit_tls && a->oauth == b->oauth;
}

static int read_patterns(const struct doc *map, const char *key,
			 struct arena *arena, struct smtp_patterns *out,
			 struct err *e)
{
	const struct doc *d = NULL;

	if (doc_require(map, key, &d, e) < 0 || field_list(d, e) < 0)
		return -1;
	if (d->count > PATTERNS_MAX)
		return doc_fail(d, e,
				"more than %d; use *@example.com for many",
				PATTERNS_MAX);
	struct slice *items = arena_alloc(arena, d->count, sizeof(*items));

	for (const struct doc *n = d->first; n != NULL; n = n->next) {
		struct slice text;

		if (field_text(n, MAILBOX_LEN, &text, e) < 0)
			return -1;
		const char *flaw = mailbox_pattern_flaw(text);

		if (flaw != NULL)
			return doc_fail(
				n, e,
				"%s; write a@example.com, \"*@example.com\", \"*@*.example.com\" or \"*\"",
				flaw);
		items[out->count++] = slice_str(field_lower(arena, text));
	}
	out->items = items;
	return 0;
}

/* Of two words, whether it is the second. Leaves *out alone if absent. */
static int read_either(const struct doc *map, const char *key,
		       const char *const *words, bool *out, struct err *e)
{
	const struct doc *d = doc_get(map, key);
	int index = d != NULL ? doc_choice(d, words, e) : *out;

	*out = index == 1;
	return index < 0 ? -1 : 0;
}

static int read_binding(const struct doc *d, struct arena *arena,
			struct binding *b, struct err *e)
{
	static const char *const keys[] = {"credential_reference_id",
					   "user",
					   "tls",
					   "auth",
					   "senders",
					   "recipients",
					   NULL};
	struct smtp_terms *t = arena_alloc(arena, 1, sizeof(*t));
	const struct doc *user = NULL;
	struct slice name;

	t->implicit_tls = b->port == PORT_SUBMISSIONS;
	if (field_map(d, keys, e) < 0 ||
	    field_reference(d, arena, &b->reference, e) < 0 ||
	    doc_require(d, "user", &user, e) < 0 ||
	    field_text(user, MAILBOX_LEN, &name, e) < 0 ||
	    read_either(d, "tls", tls_words, &t->implicit_tls, e) < 0 ||
	    read_either(d, "auth", auth_words, &t->oauth, e) < 0 ||
	    read_patterns(d, "senders", arena, &t->senders, e) < 0 ||
	    read_patterns(d, "recipients", arena, &t->recipients, e) < 0)
		return -1;
	t->user = arena_str(arena, name);
	if (b->port == 0)
		b->port = t->implicit_tls ? PORT_SUBMISSIONS : PORT_SUBMISSION;
	b->terms = t;
	return 0;
}

static void write_patterns(struct buf *out, const char *key,
			   const struct smtp_patterns *p)
{
	buf_printf(out, ", \"%s\": [", key);
	for (size_t i = 0; i < p->count; i++) {
		buf_str(out, i > 0 ? ", " : "");
		text_json(out, p->items[i]);
	}
	buf_str(out, "]");
}

static void write_binding(struct buf *out, const struct binding *b)
{
	const struct smtp_terms *t = b->terms;

	kind_put(out, "{\"credential_reference_id\": ", b->reference);
	kind_put(out, ", \"user\": ", t->user);
	kind_put(out, ", \"tls\": ", tls_words[t->implicit_tls]);
	kind_put(out, ", \"auth\": ", auth_words[t->oauth]);
	write_patterns(out, "senders", &t->senders);
	write_patterns(out, "recipients", &t->recipients);
	buf_str(out, "}");
}

static bool includes(const struct smtp_patterns *outer,
		     const struct smtp_patterns *inner)
{
	for (size_t i = 0; i < inner->count; i++)
		if (!smtp_patterns_cover(outer, inner->items[i]))
			return false;
	return true;
}

static bool is_within(const struct binding *b, const struct binding *limit)
{
	const struct smtp_terms *inner = b->terms, *outer = limit->terms;

	return smtp_same_login(inner, outer) &&
	       includes(&outer->senders, &inner->senders) &&
	       includes(&outer->recipients, &inner->recipients);
}

const struct kind kind_smtp = {
	.key = "smtp",
	.is_login = true,
	.read = read_binding,
	.write = write_binding,
	.within = is_within,
};
