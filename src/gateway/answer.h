/* Whole responses of the gateway's own making. The caller closes the stream. */
#pragma once

#include "gateway/refusal.h"
#include "http/session.h"

void answer_json(struct http_stream *guest, uint16_t status, struct slice json);
void answer_refusal(struct http_stream *guest, const struct refusal *why,
		    const struct endpoint *to);
