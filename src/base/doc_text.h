/*
 * Private to documents: turns text as people save it into text that libyaml
 * reads. Every line keeps its number. Distrusts the text.
 */
#pragma once

#include "base/buf.h"
#include "base/doc.h"

/* No byte of a document grows to more than a tab's eight. */
#define DOC_REWRITTEN_MAX (8 * DOC_TEXT_MAX)

/* Gives UTF-8 without a byte order mark, with JSON respelled as YAML. */
MUST_CHECK int doc_text_prepare(struct slice text, struct buf *out,
				struct err *e);

/* Replaces the tabs that indent a line or follow its list markers. */
void doc_text_expand_tabs(struct slice text, size_t width, struct buf *out);

/* The line, from 1, that holds the byte at offset. */
size_t doc_text_line(struct slice text, size_t offset);
/* That line, trimmed. */
struct slice doc_text_at_line(struct slice text, size_t line);

/* What a web page or a chat left in text, with the remedy; or NULL. */
const char *doc_text_debris(struct slice text);
