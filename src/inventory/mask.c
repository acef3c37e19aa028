#include "inventory/mask.h"

#include "base/mem.h"
#include "policy/stand_in.h"

#define REPEAT_MIN 8 /* anything shorter may recur by chance */
#define WORD_MAX 16

/* owners has, for each byte of the text, the finding that it belongs to. */
static void claim(const struct finding **owners, size_t at, size_t len,
		  const struct finding *f)
{
	for (size_t i = at; i < at + len; i++)
		if (owners[i] == NULL)
			owners[i] = f;
}

static bool has_only_letters(struct slice s)
{
	for (size_t i = 0; i < s.len; i++)
		if (s.ptr[i] < 'a' || s.ptr[i] > 'z')
			return false;
	return true;
}

static void claim_repeats(const struct finding **owners, struct slice text,
			  struct slice value, const struct finding *f)
{
	/* The password "postgres" is also a scheme, a user and a database. */
	if (value.len < REPEAT_MIN ||
	    (value.len < WORD_MAX && has_only_letters(value)))
		return;
	for (size_t at = 0; at < text.len; at += value.len) {
		const uint8_t *hit = memmem(text.ptr + at, text.len - at,
					    value.ptr, value.len);

		if (hit == NULL)
			return;
		at = (size_t)(hit - text.ptr);
		claim(owners, at, value.len, f);
	}
}

void mask_text(struct slice text, const struct findings *found, struct buf *out)
{
	AUTO(freep)
	const struct finding **owners = xcalloc(text.len + 1, sizeof(void *));

	for (const struct finding *f = found->first; f != NULL; f = f->next)
		claim(owners, f->at, f->len, f);
	for (const struct finding *f = found->first; f != NULL; f = f->next) {
		claim_repeats(owners, text, f->value, f);
		claim_repeats(owners, text,
			      slice_head(slice_skip(text, f->at), f->len), f);
	}
	for (size_t i = 0; i < text.len; i++) {
		const struct finding *f = owners[i];

		if (f == NULL)
			buf_u8(out, text.ptr[i]);
		else if (i > 0 && owners[i - 1] == f)
			continue;
		else if (f->secret != NULL)
			buf_printf(out, STAND_IN_PREFIX "%s", f->secret);
		else
			buf_str(out, POLICY_PLACEHOLDER);
	}
}
