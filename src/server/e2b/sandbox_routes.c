/* E2B's /sandboxes. */
#include "base/text.h"
#include "crypto/crypto.h"
#include "server/e2b/view.h"
#include "server/field.h"
#include "server/sandboxes.h"

static int create(struct call *c)
{
	struct e2b_row *row = c->e2b = arena_alloc(&c->arena, 1, sizeof(*row));
	struct operation_row *op = NULL;
	uint8_t random[32];

	crypto_random(random, sizeof(random));
	row->token = hash_text(&c->arena, slice_of(random, sizeof(random)));
	row->settings = "{}";
	if (field_string(c, FIELD("templateID", true), &row->template_id) < 0)
		return -1;
	json_object_set(c->json, "template",
			json_object_get(c->json, "templateID"));
	json_object_set(c->json, "env", json_object_get(c->json, "envVars"));
	if (sandboxes_create(c, &(struct sandbox_row){0}, &op) < 0)
		return -1;
	row->sandbox_id = c->sandbox->id;
	return e2b_row_insert(c->db, row,
			      hash_text(&c->arena, slice_str(row->token)),
			      &c->error);
}

static void on_created(struct call *c)
{
	call_answer(c, 201, e2b_describe_access(c, c->e2b));
}

static void start(struct call *c)
{
	sandboxes_review(c->server, c->sandbox->id);
	sandboxes_when_running(c, on_created);
}

static int connect_to(struct call *c)
{
	return call_answer(c, 200, e2b_describe_access(c, c->e2b));
}

static int delete (struct call *c)
{
	struct operation_row *op = NULL;

	call_answer(c, 204, NULL);
	return sandboxes_request(c, OPERATION_DELETE, NULL, &op);
}

static void carry_out(struct call *c)
{
	sandboxes_review(c->server, c->sandbox->id);
}

const struct route e2b_sandbox_routes[] = {
	{"POST", "/sandboxes", ACCESS_E2B_KEY, BODY_JSON, .work = create,
	 .then = start},
	{"POST", "/v2/sandboxes", ACCESS_E2B_KEY, BODY_JSON, .work = create,
	 .then = start},
	{"POST", "/sandboxes/{id}/connect", ACCESS_E2B_KEY, BODY_JSON,
	 .of_sandbox = true, .work = connect_to},
	{"POST", "/v2/sandboxes/{id}/connect", ACCESS_E2B_KEY, BODY_JSON,
	 .of_sandbox = true, .work = connect_to},
	{"DELETE", "/sandboxes/{id}", ACCESS_E2B_KEY, .of_sandbox = true,
	 .work = delete, .then = carry_out},
	{0},
};
