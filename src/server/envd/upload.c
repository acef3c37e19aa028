/*
 * POST /files: one file, or a form of many, perhaps compressed. It flows into
 * the guest as it comes. Distrusts both the caller and the guest.
 */
#include "scrub/decoder.h"
#include "server/envd/entry.h"
#include "server/envd/handlers.h"
#include "server/envd/multipart.h"
#include "server/envd/rpc.h"
#include "server/sandboxes.h"
#include "server/share.h"

#define METADATA_HEADER "x-metadata-"
#define METADATA_KEY_MAX 246 /* what an attribute's name has room for */
#define METADATA_MAX (4 * KIB)
/* Of a form, beside its files. These bound the work for what inflates. */
#define FRAMING_MAX (16 * MIB)
#define ANSWER_MAX (16 * MIB)

/* In the call's arena. */
struct upload {
	struct call *call;
	const char *path, *user;
	struct strings argv;
	bool is_form, is_compressed;

	struct service *service;
	struct decoder *decoder;
	struct multipart form;
	struct buf unread; /* as it came */
	bool in_file, full;
	uint64_t plain_bytes, file_bytes;
	size_t files_sent, files_written;
	bool all_sent;
	struct buf answer;
};

static void release(void *owner)
{
	struct upload *u = owner;

	service_free(TAKE(u->service));
	decoder_free(TAKE(u->decoder));
	multipart_fini(&u->form);
	buf_fini(&u->unread);
	buf_fini(&u->answer);
}

static void finish(struct upload *u)
{
	release(u);
	call_finish(u->call);
}

static void refuse(struct upload *u, const struct err *e)
{
	call_refuse(u->call, API_INVALID, "%s", e->text);
	finish(u);
}

/* The caller's side */

static void begin_file(struct upload *u, const char *path)
{
	uint8_t room[3 + PATH_MAX];
	struct buf head = buf_over(room, sizeof(room));

	buf_u8(&head, WRITE_PARENTS);
	buf_be16(&head, 0);
	buf_str(&head, path);
	u->files_sent++;
	u->full |= !service_send(u->service, RECORD_FILE, buf_slice(&head));
}

static void send_data(struct upload *u, struct slice data)
{
	u->file_bytes += data.len;
	u->full |= !service_send_data(u->service, data);
}

static int begin_part(struct upload *u, struct err *e)
{
	u->in_file = strcmp(u->form.name, "file") == 0;
	if (!u->in_file)
		return 0;
	if (u->path != NULL && u->files_sent > 0)
		return err_set(
			e, ERR_INVALID,
			"with a path in the query, the form must have one file");
	if (u->path == NULL && u->form.filename[0] == '\0')
		return err_set(
			e, ERR_INVALID,
			"a file needs a filename, or a path in the query");
	begin_file(u, u->path != NULL ? u->path : u->form.filename);
	return 0;
}

static int take_plain(struct upload *u, struct slice in, struct err *e)
{
	struct slice data;
	int step;

	if (!u->is_form) {
		send_data(u, in);
		return 0;
	}
	u->plain_bytes += in.len;
	while ((step = multipart_read(&u->form, &in, &data, e)) > 0) {
		if (step == MULTIPART_PART && begin_part(u, e) < 0)
			return -1;
		if (step == MULTIPART_DATA && u->in_file)
			send_data(u, data);
	}
	if (step == 0 && u->plain_bytes - u->file_bytes > FRAMING_MAX)
		return err_set(e, ERR_LIMIT,
			       "the form has over %zu bytes beside its files",
			       FRAMING_MAX);
	return step;
}

/* Until the guest has enough for now, or *in and the decoder are empty. */
static int take(struct upload *u, struct slice *in, struct err *e)
{
	while (!u->full) {
		struct slice plain = slice_head(*in, RECORD_BODY_MAX);

		if (u->decoder == NULL)
			*in = slice_skip(*in, plain.len);
		else if (decoder_step(u->decoder, in, &plain, e) < 0)
			return -1;
		if (plain.len == 0)
			break;
		if (take_plain(u, plain, e) < 0)
			return -1;
	}
	return 0;
}

/* Nothing comes while the call is paused, so nothing is unread. */
static void on_body(void *owner, struct slice data)
{
	struct upload *u = owner;
	struct err e;

	if (take(u, &data, &e) < 0) {
		refuse(u, &e);
		return;
	}
	buf_put(&u->unread, data);
	REQUIRE(!u->unread.bad);
	if (u->full)
		call_pause(u->call, true);
}

static void on_room(void *owner)
{
	struct upload *u = owner;
	struct slice rest = buf_slice(&u->unread);
	struct err e;

	if (u->all_sent)
		return;
	u->full = false;
	if (take(u, &rest, &e) < 0) {
		refuse(u, &e);
		return;
	}
	buf_consume(&u->unread, buf_len(&u->unread) - rest.len);
	call_pause(u->call, u->full);
}

/* Only this lets the guest put the last file in place. */
static void on_body_end(void *owner)
{
	static const struct call_events changing = {release, .persists = true};
	struct upload *u = owner;
	struct err e;

	if ((u->decoder != NULL && decoder_finish(u->decoder, &e) < 0) ||
	    (u->is_form && multipart_finish(&u->form, &e) < 0)) {
		refuse(u, &e);
		return;
	}
	u->all_sent = true;
	call_hold(u->call, &changing, u);
	service_send(u->service, RECORD_DONE, S(""));
}

/* The guest's side */

static int on_written(void *owner, struct record *r)
{
	struct upload *u = owner;
	AUTO(json_freep) json_t *entry = entry_brief_json(r);
	size_t before = buf_len(&u->answer);

	if (entry == NULL || u->files_written == u->files_sent)
		return -1;
	if (u->files_written++ > 0)
		buf_u8(&u->answer, ',');
	json_put(&u->answer, entry);
	if (u->answer.bad)
		call_refuse(
			u->call, API_TOO_LARGE,
			"the form has too many files; the first %zu were written",
			u->files_written);
	if (u->answer.bad ||
	    share_hold(u->call, buf_len(&u->answer) - before) < 0)
		finish(u);
	return 0;
}

static void on_end(void *owner, const struct service_failure *f)
{
	struct upload *u = owner;
	struct call *c = u->call;

	if (f != NULL)
		rpc_refuse_service(c, f);
	else if (!u->all_sent || u->files_written < u->files_sent)
		call_refuse(c, API_UPSTREAM,
			    "the sandbox's answer is cut short");
	else
		call_answer_bytes(
			c, 200, "application/json",
			arena_join(&c->arena, buf_slice(&u->answer), S("]")));
	finish(u);
}

static void start(struct call *c)
{
	static const struct call_events events = {release, NULL, on_body,
						  on_body_end};
	static const struct service_ops ops = {on_written, on_end, on_room};
	struct upload *u = c->state;
	struct err e;

	call_hold(c, &events, u);
	if (u->is_form &&
	    multipart_init(&u->form, http_value(&c->head, S("content-type")),
			   &e) < 0) {
		refuse(u, &e);
		return;
	}
	if (u->is_compressed)
		u->decoder = decoder_new(FILTER_GZIP);
	u->unread = buf_new(2 * HTTP_UNPAUSED_MAX);
	u->answer = buf_new(ANSWER_MAX);
	buf_u8(&u->answer, '[');
	u->service = service_start(c->server, c->sandbox->id, u->user,
				   u->argv.items, &ops, u);
	if (!u->is_form)
		begin_file(u, u->path);
	call_pause(c, u->full);
}

void envd_upload_start(struct call *c)
{
	sandboxes_when_running(c, start);
}

/* The request */

static bool is_printable(struct slice s)
{
	for (size_t i = 0; i < s.len; i++)
		if (s.ptr[i] < ' ' || s.ptr[i] > '~')
			return false;
	return true;
}

static int read_metadata(struct upload *u)
{
	struct call *c = u->call;
	size_t total = 0;

	for (size_t i = 0; i < c->head.nfields; i++) {
		const struct http_field *f = &c->head.fields[i];
		struct slice key = slice_skip(f->name, strlen(METADATA_HEADER));
		uint8_t room[METADATA_MAX];
		struct buf pair = buf_over(room, sizeof(room));

		if (!slice_starts_nocase(f->name, S(METADATA_HEADER)) ||
		    key.len == 0)
			continue;
		total += f->name.len + f->value.len;
		if (key.len > METADATA_KEY_MAX || total > METADATA_MAX ||
		    !is_printable(f->value))
			return call_fail(
				c, API_INVALID,
				"metadata must be printable ASCII: at most %d bytes in a key, and %zu in all",
				METADATA_KEY_MAX, METADATA_MAX);
		for (size_t j = 0; j < key.len; j++)
			buf_u8(&pair, ascii_lower(key.ptr[j]));
		buf_u8(&pair, '=');
		buf_put(&pair, f->value);
		strings_add(&u->argv, &c->arena, buf_slice(&pair));
	}
	return 0;
}

static int read_form_of_body(struct upload *u)
{
	struct call *c = u->call;
	struct slice type = http_value(&c->head, S("content-type"));
	struct slice coding = http_value(&c->head, S("content-encoding"));

	u->is_form = slice_starts_nocase(type, S("multipart/"));
	u->is_compressed = slice_eq_nocase(coding, S("gzip"));
	if (!u->is_form &&
	    !slice_starts_nocase(type, S("application/octet-stream")))
		return call_fail(
			c, API_INVALID,
			"send the body as multipart/form-data or application/octet-stream");
	if (!u->is_form && u->path == NULL)
		return call_fail(c, API_INVALID, "the query must have a path");
	if (!u->is_compressed && coding.len > 0 &&
	    !slice_eq_nocase(coding, S("identity")))
		return call_fail(c, API_INVALID,
				 "Content-Encoding must be gzip or identity");
	return 0;
}

int envd_upload(struct call *c)
{
	struct upload *u = arena_alloc(&c->arena, 1, sizeof(*u));

	u->call = c;
	c->state = u;
	strings_add(&u->argv, &c->arena, S(SERVICE_ENVD "write"));
	if (envd_read_transfer(c, &u->path, &u->user) < 0 ||
	    read_form_of_body(u) < 0 || read_metadata(u) < 0)
		return -1;
	return sandboxes_use(c);
}
