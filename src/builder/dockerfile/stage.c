#include "builder/dockerfile/stage.h"

#include "base/log.h"
#include "base/mem.h"

#define KEY_VERSION "airlock step 1"

struct scope stage_scope(struct stage *s)
{
	return (struct scope){&s->env, &s->args, s->build->file->escape,
			      &s->build->arena, &s->build->expanded};
}

const struct template *build_hold(struct build *b, struct template *t)
{
	b->held = xreallocarray(b->held, b->nheld + 1, sizeof(void *));
	b->held[b->nheld++] = t;
	return t;
}

struct manifest stage_layers(const struct stage *s)
{
	struct manifest m = {0};

	if (s->root != NULL) {
		m.layer_count = s->root->manifest.layer_count;
		memcpy(m.layers, s->root->manifest.layers, sizeof(m.layers));
	}
	return m;
}

void stage_key(const struct stage *s, const struct strings *words,
	       char key[static DIGEST_SIZE])
{
	AUTO(buf_fini) struct buf text = buf_new(SIZE_MAX / 2);
	struct manifest m = stage_layers(s);

	buf_str(&text, KEY_VERSION);
	buf_be64(&text, m.layer_count);
	for (size_t i = 0; i < m.layer_count; i++)
		buf_str(&text, m.layers[i]);
	for (size_t i = 0; i < words->n; i++)
		buf_str32(&text, slice_str(words->items[i]));
	REQUIRE(!text.bad);
	digest_of(buf_slice(&text), key);
}

static bool move_to(struct stage *s, struct template *step)
{
	if (step == NULL)
		return false;
	s->root = build_hold(s->build, step);
	s->borrowed = false;
	return true;
}

bool stage_recall(struct stage *s, const char *key)
{
	if (s->build->options->no_cache ||
	    !move_to(s, draft_find_step(s->build->draft, key)))
		return false;
	log_say("cached");
	return true;
}

int stage_advance(struct stage *s, const char *key, const char *layer,
		  struct err *e)
{
	struct manifest m = stage_layers(s);
	struct template *step;

	if ((layer[0] != '\0' && manifest_add_layer(&m, layer, e) < 0) ||
	    draft_commit_step(s->build->draft, &m, key, &step, e) < 0)
		return -1;
	move_to(s, step);
	return 0;
}

int stage_settle(struct stage *s, struct err *e)
{
	char key[DIGEST_SIZE];

	if (s->root != NULL && !s->borrowed)
		return 0;
	stage_key(s, &(struct strings){0}, key);
	if (move_to(s, draft_find_step(s->build->draft, key)))
		return 0;
	return stage_advance(s, key, "", e);
}

int stage_open(struct stage *s, struct root *out, struct err *e)
{
	return stage_settle(s, e) < 0 ? -1 : view_open(s->root, &out->view, e);
}
