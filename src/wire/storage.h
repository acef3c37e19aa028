/*
 * What the vault and airlock-snapshot, which cannot use the network, say to the
 * airlock-store that each starts to reach PostgreSQL or S3. Only sealed bytes
 * pass. Frames are as in wire/channel.h, and fields those of base/reader.h. The
 * two ends are of one version, since one has just started the other.
 */
#pragma once

#include "base/cdefs.h"

#define STORAGE_PROGRAM "airlock-store"
#define STORAGE_FD 3

/* Its arguments are one of these, the state folder, and one more. */
#define STORAGE_SECRETS "--secrets" /* "" */
#define STORAGE_WATCH "--watch"	    /* "" */
#define STORAGE_BLOBS "--blobs"	    /* the tenant */

#define STORAGE_FRAME_MAX (1025 * MIB) /* the largest blob, and its name */
#define STORAGE_COLUMNS_MAX 8

/*
 * Each has one answer, whose body follows the arrow. A value is u8 its type in
 * struct db_value, then be64, or str32, or for NULL nothing.
 */
enum storage_request {
	/* To STORAGE_SECRETS, as in store/db.h. */
	STORAGE_BEGIN = 1, /* u8 writes */
	/* str16 SQL, values -> be32 changed; for each row u8 width, values */
	STORAGE_RUN,
	STORAGE_END, /* u8 commits */

	/* To STORAGE_BLOBS, as in store/blob.h. Each starts u8 area, str8 name.
	 */
	STORAGE_GET, /* be64 most -> the content */
	STORAGE_PUT, /* the content */
	STORAGE_REMOVE,
	STORAGE_LIST, /* -> for each: str8 name, be64 size, be64 written_ns */
	STORAGE_SYNC,
	STORAGE_HOLD, /* u8 how */
	STORAGE_RELEASE_ALL,
	STORAGE_TIDY, /* -> be64 freed */
};

enum storage_answer {
	STORAGE_DONE = 1,
	STORAGE_FAILED, /* u8 enum err_code, be16 errno, str16 text */
};

/* From STORAGE_WATCH, unasked. */
enum storage_news {
	/* It has begun to listen, and may have missed any change before. */
	STORAGE_LISTENING = 1,
	/* It still listens, and has passed on every change up to now. */
	STORAGE_ALIVE,
	STORAGE_CHANGED, /* a notice of store/shared.h */
	STORAGE_DEAF,	 /* it has failed to connect, and will try again */
};

#define STORAGE_ALIVE_EVERY_MS 2000
