/*
 * OCI and Docker images, from a registry or an archive alike. Distrusts every
 * document.
 */
#pragma once

#include "builder/draft.h"

#define OCI_DOCUMENT_MAX (4 * MIB)

#if defined(__x86_64__)
#define OCI_ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define OCI_ARCHITECTURE "arm64"
#else
#error "name this architecture as OCI does"
#endif

/* Where an image's parts come from. Each digest is valid. */
struct oci_source {
	/* Fetches an index or a manifest, or else a config. We verify it. */
	int (*document)(struct oci_source *s, const char *digest,
			bool is_manifest, struct buf *out, struct err *e);
	/* Sees that the draft has this blob: layer `index` of `count`. */
	int (*layer)(struct oci_source *s, const char *digest, uint64_t size,
		     size_t index, size_t count, struct err *e);
};

/*
 * Follows an index or a manifest to the image for this machine's platform, and
 * fetches its config and layers. The strings of *out go into the arena.
 */
MUST_CHECK int oci_load(struct oci_source *source, struct slice top,
			struct arena *arena, struct manifest *out,
			struct err *e);

/* Takes the variables, working folder and user from an image's config. */
MUST_CHECK int oci_read_config(struct slice config, struct arena *arena,
			       struct manifest *out, struct err *e);
