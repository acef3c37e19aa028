#include "builder/oci.h"

#include <jansson.h>

#define INDEX_DEPTH_MAX 4

/* NULL unless it is a string. jansson refuses those that hold a NUL. */
static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static bool is_text(const json_t *object, const char *key, const char *wanted)
{
	return slice_eq(slice_str(text_at(object, key)), slice_str(wanted));
}

static const char *keep(struct arena *arena, const char *s)
{
	return s != NULL && s[0] != '\0' ? arena_str(arena, slice_str(s))
					 : NULL;
}

static json_t *parse_object(struct slice text, const char *what, struct err *e)
{
	json_error_t why;
	json_t *doc = json_loadb(text.len > 0 ? (const char *)text.ptr : "",
				 text.len, JSON_REJECT_DUPLICATES, &why);

	if (json_is_object(doc))
		return doc;
	err_fill(e, ERR_INVALID, "the image's %s is no JSON object%s%s", what,
		 doc == NULL ? ": " : "", doc == NULL ? why.text : "");
	json_decref(doc);
	return NULL;
}

/* What names no platform is for any. */
static bool is_for_us(const json_t *platform)
{
	return (text_at(platform, "os") == NULL ||
		is_text(platform, "os", "linux")) &&
	       (text_at(platform, "architecture") == NULL ||
		is_text(platform, "architecture", OCI_ARCHITECTURE));
}

int oci_read_config(struct slice config, struct arena *arena,
		    struct manifest *out, struct err *e)
{
	json_auto_t *doc = parse_object(config, "config", e);
	const json_t *settings = json_object_get(doc, "config");
	const json_t *env = json_object_get(settings, "Env");

	if (doc == NULL)
		return -1;
	if (!is_for_us(doc))
		return err_set(
			e, ERR_INVALID,
			"the image is for %.*s/%.*s, not linux/" OCI_ARCHITECTURE,
			SLICE_FMT(slice_str(text_at(doc, "os"))),
			SLICE_FMT(slice_str(text_at(doc, "architecture"))));
	for (size_t i = 0; i < json_array_size(env); i++) {
		const char *pair = json_string_value(json_array_get(env, i));

		if (manifest_set_env(out, arena_str(arena, slice_str(pair)),
				     e) < 0)
			return err_wrap(e, "the image's config");
	}
	out->workdir = keep(arena, text_at(settings, "WorkingDir"));
	out->user = keep(arena, text_at(settings, "User"));
	return 0;
}

static const char *digest_in(const json_t *descriptor, struct err *e)
{
	const char *digest = text_at(descriptor, "digest");

	if (digest != NULL && digest_is_valid(digest))
		return digest;
	err_fill(
		e, ERR_INVALID,
		"the image names a part by \"%.*s\", which is no SHA-256 digest",
		SLICE_FMT(slice_head(slice_str(digest), 200)));
	return NULL;
}

static int fetch(struct oci_source *source, const json_t *descriptor,
		 bool is_manifest, struct buf *out, struct err *e)
{
	const char *digest = digest_in(descriptor, e);
	char actual[DIGEST_SIZE];

	buf_clear(out);
	if (digest == NULL ||
	    source->document(source, digest, is_manifest, out, e) < 0)
		return -1;
	digest_of(buf_slice(out), actual);
	return digest_check(digest, actual, e);
}

/* A variant asks more of the processor, so one with none is preferred. */
static const json_t *choose(const json_t *manifests, struct err *e)
{
	const json_t *chosen = NULL;
	char room[300] = "";
	struct buf others = buf_over(room, sizeof(room) - 1);

	for (size_t i = 0; i < json_array_size(manifests); i++) {
		const json_t *entry = json_array_get(manifests, i);
		const json_t *platform = json_object_get(entry, "platform");

		if (is_for_us(platform) && text_at(platform, "variant") == NULL)
			return entry;
		if (is_for_us(platform) && chosen == NULL)
			chosen = entry;
		if (!is_text(platform, "os", "unknown"))
			buf_printf(
				&others, " %.*s/%.*s",
				SLICE_FMT(slice_str(text_at(platform, "os"))),
				SLICE_FMT(slice_str(
					text_at(platform, "architecture"))));
	}
	if (chosen == NULL)
		err_fill(e, ERR_NOT_FOUND,
			 "there is no image for linux/" OCI_ARCHITECTURE
			 "%s%.*s",
			 buf_len(&others) > 0 ? ", only for" : "",
			 SLICE_FMT(buf_slice(&others)));
	return chosen;
}

static int load_image(struct oci_source *source, const json_t *manifest,
		      struct arena *arena, struct manifest *out, struct err *e)
{
	const json_t *layers = json_object_get(manifest, "layers");
	AUTO(buf_fini) struct buf config = buf_new(OCI_DOCUMENT_MAX);
	size_t count = json_array_size(layers);

	if (!json_is_array(layers))
		return err_set(
			e, ERR_INVALID,
			"the image's manifest lists no layers: only OCI's and version 2 of Docker's are known");
	if (fetch(source, json_object_get(manifest, "config"), false, &config,
		  e) < 0 ||
	    oci_read_config(buf_slice(&config), arena, out, e) < 0)
		return -1;
	for (size_t i = 0; i < count; i++) {
		const json_t *layer = json_array_get(layers, i);
		const json_t *size = json_object_get(layer, "size");
		const char *digest = digest_in(layer, e);

		if (digest == NULL ||
		    manifest_add_layer(out, keep(arena, digest), e) < 0)
			return -1;
		if (!json_is_integer(size) || json_integer_value(size) < 0)
			return err_set(e, ERR_INVALID, "layer %s has no size",
				       digest);
		if (source->layer(source, digest,
				  (uint64_t)json_integer_value(size), i, count,
				  e) < 0)
			return -1;
	}
	return 0;
}

int oci_load(struct oci_source *source, struct slice top, struct arena *arena,
	     struct manifest *out, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(OCI_DOCUMENT_MAX);

	*out = (struct manifest){0};
	for (int depth = 0; depth < INDEX_DEPTH_MAX; depth++) {
		json_auto_t *doc = parse_object(top, "manifest", e);
		const json_t *manifests = json_object_get(doc, "manifests");

		if (doc == NULL)
			return -1;
		if (!json_is_array(manifests))
			return load_image(source, doc, arena, out, e);

		const json_t *chosen = choose(manifests, e);
		if (chosen == NULL || fetch(source, chosen, true, &text, e) < 0)
			return -1;
		top = buf_slice(&text);
	}
	return err_set(e, ERR_LIMIT, "the image's indexes nest too deep");
}
