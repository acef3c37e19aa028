#include "scrub/scrub.h"

#include "base/mem.h"
#include "scrub/pattern.h"
#include "scrub/search.h"
#include "scrub/sieve.h"

#define SLOT_BITS 10

struct known_secret {
	struct arena arena; /* holds the rest, and wipes it */
	struct slice value;
	struct pattern *patterns;
};

/* Every pattern, by its first bytes. Made anew whenever the secrets change. */
struct index {
	struct sieve sieve;
	struct pattern *slots[1 << SLOT_BITS];
	size_t reach, shortest;
};

struct scrubber {
	struct known_secret secrets[SCRUB_SECRETS_MAX]; /* oldest first */
	size_t count;
	struct index index;
	const struct sieve_engine *engine;
};

/* One pass over one piece of text. */
struct pass {
	const struct scrubber *scrubber;
	struct search *state;
	struct slice text;
	size_t masked_to;
};

struct scrubber *scrubber_new(void)
{
	struct scrubber *s = NEW(struct scrubber);

	s->engine = sieve_best_engine();
	return s;
}

void scrubber_free(struct scrubber *s)
{
	if (s == NULL)
		return;
	for (size_t i = 0; i < s->count; i++)
		arena_fini(&s->secrets[i].arena);
	explicit_bzero(s, sizeof(*s));
	free(s);
}

static size_t slot_of(const uint8_t head[static SIEVE_WIDTH])
{
	return sieve_hash(head) >> (SIEVE_HASH_BITS - SLOT_BITS);
}

static void index_add(struct index *index, struct pattern *p)
{
	struct slice head = slice_head(p->sp.text, SIEVE_WIDTH);
	struct pattern **slot = &index->slots[slot_of(head.ptr)];

	if (!sieve_passes(&index->sieve, head))
		sieve_add(&index->sieve, head.ptr);
	p->chain = *slot;
	*slot = p;
	index->reach = MAX(index->reach, p->reach);
	if (index->shortest == 0 || p->sp.text.len < index->shortest)
		index->shortest = p->sp.text.len;
}

static void index_rebuild(struct scrubber *s)
{
	memset(&s->index, 0, sizeof(s->index));
	for (size_t i = 0; i < s->count; i++)
		for (struct pattern *p = s->secrets[i].patterns; p != NULL;
		     p = p->sibling)
			index_add(&s->index, p);
}

static void on_spelling(void *arg, const struct spelling *sp)
{
	struct known_secret *known = arg;
	struct pattern **end = &known->patterns;

	for (; *end != NULL; end = &(*end)->sibling)
		if (slice_eq((*end)->sp.text, sp->text) &&
		    (*end)->sp.edge_after == sp->edge_after)
			return;
	*end = arena_alloc(&known->arena, 1, sizeof(**end));
	(*end)->sp = *sp;
	(*end)->sp.text = arena_copy(&known->arena, sp->text);
}

static void set_reach(struct pattern *patterns)
{
	size_t longest = 0;

	for (struct pattern *p = patterns; p != NULL; p = p->sibling)
		longest = MAX(longest, p->sp.text.len);
	for (struct pattern *p = patterns; p != NULL; p = p->sibling)
		p->reach = longest + 1; /* for edge_after */
}

static struct known_secret take_secret(struct scrubber *s, size_t i)
{
	struct known_secret taken = s->secrets[i];

	s->count--;
	memmove(s->secrets + i, s->secrets + i + 1,
		(s->count - i) * sizeof(taken));
	return taken;
}

static void learn(struct scrubber *s, struct slice secret)
{
	struct known_secret known = {0};

	known.value = arena_copy(&known.arena, secret);
	spellings_visit(secret, on_spelling, &known);
	set_reach(known.patterns);
	s->secrets[s->count++] = known;
}

struct scrubber *scrubber_copy(const struct scrubber *s)
{
	struct scrubber *copy = scrubber_new();

	for (size_t i = 0; i < s->count; i++)
		learn(copy, s->secrets[i].value);
	index_rebuild(copy);
	return copy;
}

void scrubber_add(struct scrubber *s, struct slice secret)
{
	for (size_t i = 0; i < s->count; i++) {
		if (slice_eq(s->secrets[i].value, secret)) {
			struct known_secret known = take_secret(s, i);

			s->secrets[s->count++] = known;
			return;
		}
	}
	if (s->count == SCRUB_SECRETS_MAX) {
		struct known_secret oldest = take_secret(s, 0);

		arena_fini(&oldest.arena);
	}
	learn(s, secret);
	index_rebuild(s);
}

size_t search_reach(const struct scrubber *s)
{
	return s->index.reach;
}

static void mask(struct pass *pass, size_t from, size_t to)
{
	struct buf *copy = &pass->state->copy;

	if (from >= to)
		return;
	if (buf_len(copy) == 0)
		buf_put(copy, pass->text);
	REQUIRE(to <= buf_len(copy));
	memset(copy->mem + from, '*', to - from);
}

static bool is_base64_digit(struct slice text, size_t at)
{
	return at < text.len && (ascii_is_alnum(text.ptr[at]) ||
				 slice_has(S("+/-_"), text.ptr[at]));
}

static void mask_match(struct pass *pass, const struct spelling *sp, size_t at)
{
	size_t end = at + sp->text.len;

	if (at >= pass->masked_to)
		pass->state->hits++; /* overlapping matches count as one */
	if (sp->edge_after && is_base64_digit(pass->text, end))
		end++;
	mask(pass, MAX(at, pass->masked_to), end);
	pass->masked_to = MAX(pass->masked_to, end);
}

static struct pattern *patterns_at(const struct pass *pass, size_t at)
{
	return pass->scrubber->index.slots[slot_of(pass->text.ptr + at)];
}

static void mask_matches(struct pass *pass, size_t at)
{
	for (struct pattern *p = patterns_at(pass, at); p != NULL; p = p->chain)
		if (pattern_matches(p, slice_skip(pass->text, at)))
			mask_match(pass, &p->sp, at);
}

static bool must_wait(const struct pass *pass, size_t at)
{
	if (pass->text.len - at >= search_reach(pass->scrubber))
		return false;
	for (struct pattern *p = patterns_at(pass, at); p != NULL; p = p->chain)
		if (pattern_may_begin(p, slice_skip(pass->text, at)))
			return true;
	return false;
}

/* The same for the last two places, too short to look up in the index. */
static bool must_wait_at_end(const struct pass *pass, size_t at)
{
	const struct scrubber *s = pass->scrubber;

	if (!sieve_passes(&s->index.sieve, slice_skip(pass->text, at)))
		return false;
	for (size_t i = 0; i < s->count; i++)
		for (struct pattern *p = s->secrets[i].patterns; p != NULL;
		     p = p->sibling)
			if (pattern_may_begin(p, slice_skip(pass->text, at)))
				return true;
	return false;
}

/* Masks each match that starts before the place that it returns. */
static size_t run_pass(struct pass *pass, bool last)
{
	const struct scrubber *s = pass->scrubber;
	size_t at = 0;

	for (;; at++) {
		at = s->engine->find(&s->index.sieve, pass->text, at);
		if (at + SIEVE_WIDTH > pass->text.len)
			break;
		if (!last && must_wait(pass, at))
			return at;
		mask_matches(pass, at);
	}
	while (at < pass->text.len && (last || !must_wait_at_end(pass, at)))
		at++;
	return at;
}

struct slice search_piece(const struct scrubber *s, struct search *state,
			  struct slice text, bool last)
{
	struct pass pass = {s, state, text, state->owed};

	buf_clear(&state->copy);
	mask(&pass, 0, MIN(state->owed, text.len));

	size_t settled = s->count > 0 ? run_pass(&pass, last) : text.len;
	state->owed = pass.masked_to - MIN(pass.masked_to, settled);
	if (buf_len(&state->copy) > 0)
		text = buf_slice(&state->copy);
	return slice_head(text, settled);
}

unsigned scrub_text(const struct scrubber *s, struct slice *text,
		    struct arena *arena)
{
	if (text->len < s->index.shortest)
		return 0;

	struct search state = {.copy = buf_new_wiped(text->len)};
	struct slice masked = search_piece(s, &state, *text, true);

	if (state.hits > 0) {
		*text = arena_copy(arena, masked);
		buf_fini(&state.copy);
	}
	return state.hits;
}
