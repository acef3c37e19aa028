#include "gateway/query.h"

#define ESCAPE_LEN (sizeof("%00") - 1)

enum loan query_borrow(const struct gateway *g, const struct decision *d,
		       struct refusal *why)
{
	for (size_t i = 0; i < d->nbindings; i++) {
		const struct binding *b = d->bindings[i];
		struct slice value;

		if (b->kind != BINDING_QUERY)
			continue;
		enum loan loan = lease_borrow(g->lease, b, &value, why);

		if (loan != LOAN_READY)
			return loan;
		if (value.len > QUERY_SECRET_MAX) {
			refusal_fill(why, 403,
				     "the secret %s is too long for a URL",
				     b->reference);
			return LOAN_REFUSED;
		}
	}
	return LOAN_READY;
}

/* RFC 3986, 2.1 and 2.3. */
static struct slice escape(struct slice s, struct arena *arena)
{
	static const char digits[] = "0123456789ABCDEF";
	struct buf out = buf_over(arena_alloc(arena, s.len, ESCAPE_LEN),
				  s.len * ESCAPE_LEN);

	for (size_t i = 0; i < s.len; i++) {
		uint8_t c = s.ptr[i];

		if (ascii_is_alnum(c) || slice_has(S("-._~"), c)) {
			buf_u8(&out, c);
		} else {
			buf_u8(&out, '%');
			buf_u8(&out, (uint8_t)digits[c >> 4]);
			buf_u8(&out, (uint8_t)digits[c & 0xf]);
		}
	}
	return buf_slice(&out);
}

/* In front, where nothing that the guest wrote can take it in as a part. */
static void prepend(struct http_msg *head, const char *name, struct slice value)
{
	struct slice query = head->target, path = slice_cut(&query, '?');
	size_t size =
		head->target.len + strlen(name) + value.len + sizeof("?=&");
	struct buf out = buf_over(arena_alloc(&head->arena, size, 1), size);

	buf_put(&out, path);
	buf_u8(&out, '?');
	buf_str(&out, name);
	buf_u8(&out, '=');
	buf_put(&out, value);
	buf_str(&out, query.len > 0 ? "&" : "");
	buf_put(&out, query);
	REQUIRE(!out.bad);
	head->target = buf_slice(&out);
}

void query_inject(const struct gateway *g, const struct decision *d,
		  struct http_msg *head)
{
	for (size_t i = d->nbindings; i > 0; i--) {
		const struct binding *b = d->bindings[i - 1];
		struct refusal why;
		struct slice value;

		if (b->kind != BINDING_QUERY)
			continue;
		REQUIRE(lease_borrow(g->lease, b, &value, &why) == LOAN_READY);
		value = escape(value, &head->arena);
		/* A redirect that quotes this URL escapes it once more. */
		credentials_scrub(g->credentials, value);
		prepend(head, b->parameter, value);
	}
}
