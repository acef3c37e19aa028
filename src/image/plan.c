#include "image/plan.h"

#include "base/reader.h"

#define WORDS_MAX ((size_t)2 * MANIFEST_ENV_MAX)

const char *const plan_kind_names[PLAN_KINDS + 1] = {"COPY", "ENV", "RUN",
						     "USER", "WORKDIR"};

/* How many arguments each takes, and of those how many cannot be empty. */
static const struct {
	size_t min, max, filled;
} arguments[PLAN_KINDS] = {
	[PLAN_COPY] = {2, 4, 2},    [PLAN_ENV] = {2, WORDS_MAX, 1},
	[PLAN_RUN] = {1, 2, 1},	    [PLAN_USER] = {1, 1, 1},
	[PLAN_WORKDIR] = {1, 1, 1},
};

bool plan_is_upload_name(const char *name)
{
	return name != NULL && name[0] != '\0' &&
	       strlen(name) <= DIGEST_HEX_LEN && digest_is_hex(name);
}

int plan_check_step(const struct plan_step *step, struct err *e)
{
	const char *name = plan_kind_names[step->kind];
	size_t n = step->args.n;

	if (n < arguments[step->kind].min || n > arguments[step->kind].max ||
	    (step->kind == PLAN_ENV && n % 2 != 0))
		return err_set(e, ERR_INVALID, "%s cannot have %zu arguments",
			       name, n);
	for (size_t i = 0; i < arguments[step->kind].filled; i++)
		if (step->args.items[i][0] == '\0')
			return err_set(e, ERR_INVALID,
				       "%s has an empty argument", name);
	if (step->kind == PLAN_COPY && !plan_is_upload_name(step->upload))
		return err_set(e, ERR_INVALID,
			       "COPY needs a filesHash, in hexadecimal");
	return 0;
}

static void put_text(struct buf *out, const char *text)
{
	buf_str32(out, slice_str(text != NULL ? text : ""));
}

static void put_words(struct buf *out, const struct plan_words *words)
{
	buf_be32(out, (uint32_t)words->n);
	for (size_t i = 0; i < words->n; i++)
		put_text(out, words->items[i]);
}

void plan_encode(const struct plan *p, struct buf *out)
{
	put_text(out, p->pin);
	put_words(out, &p->names);
	put_text(out, p->from);
	buf_u8(out, p->is_image);
	put_text(out, p->login_user);
	buf_str32(out, p->login_password);
	put_text(out, p->service.start);
	put_text(out, p->service.ready);
	buf_be32(out, p->service.cpus);
	buf_be32(out, p->service.memory_mib);
	for (size_t i = 0; i < p->nsteps; i++) {
		buf_u8(out, (uint8_t)p->steps[i].kind);
		put_words(out, &p->steps[i].args);
		put_text(out, p->steps[i].upload);
		buf_u8(out, p->steps[i].force);
	}
}

static const char *get_text(struct reader *r, struct arena *a)
{
	struct slice text = rd_str32(r);

	return text.len > 0 ? arena_str(a, text) : NULL;
}

static struct plan_words get_words(struct reader *r, struct arena *a)
{
	struct plan_words words = {.n = rd_be32(r)};

	if (words.n > WORDS_MAX) {
		r->bad = true;
		words.n = 0;
	}
	words.items = arena_alloc(a, words.n + 1, sizeof(*words.items));
	for (size_t i = 0; i < words.n; i++)
		words.items[i] = arena_str(a, rd_str32(r));
	return words;
}

int plan_decode(struct slice bytes, struct arena *a, struct plan *out,
		struct err *e)
{
	struct reader r = rd_new(bytes);

	*out = (struct plan){0};
	out->pin = get_text(&r, a);
	out->names = get_words(&r, a);
	out->from = get_text(&r, a);
	out->is_image = rd_u8(&r) != 0;
	out->login_user = get_text(&r, a);
	out->login_password = rd_str32(&r);
	out->service.start = get_text(&r, a);
	out->service.ready = get_text(&r, a);
	out->service.cpus = rd_be32(&r);
	out->service.memory_mib = rd_be32(&r);
	while (rd_more(&r) && out->nsteps < PLAN_STEPS_MAX) {
		struct plan_step *step = &out->steps[out->nsteps++];

		step->kind = rd_u8(&r);
		step->args = get_words(&r, a);
		step->upload = get_text(&r, a);
		step->force = rd_u8(&r) != 0;
		if (step->kind >= PLAN_KINDS)
			r.bad = true;
		else if (plan_check_step(step, e) < 0)
			return -1;
	}
	if (!rd_done(&r) || out->pin == NULL || out->from == NULL ||
	    out->names.n == 0)
		return err_set(e, ERR_INVALID, "the plan is malformed");
	return 0;
}
