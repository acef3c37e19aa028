#include "gateway/aws/error.h"

#include "base/text.h"
#include "crypto/sigv4.h"

#define MESSAGE_MAX (8 * (size_t)REFUSAL_TEXT_SIZE + 64)
#define CBOR_MAP_OF_TWO 0xa2
#define CBOR_TEXT16 0x79 /* RFC 8949: a string after a length of 16 bits */

static const char *code_of(uint16_t status)
{
	if (status == 403)
		return "AccessDenied";
	return status < 500 ? "InvalidRequest" : "ServiceUnavailable";
}

static void put_xml(struct buf *out, const char *before, const char *code,
		    struct slice message, const char *after)
{
	buf_printf(out, "%s<Error><Code>%s</Code><Message>", before, code);
	for (size_t i = 0; i < message.len; i++)
		if (slice_has(S("<>&"), message.ptr[i]))
			buf_printf(out, "&#%u;", message.ptr[i]);
		else
			buf_u8(out, message.ptr[i]);
	buf_printf(out, "</Message></Error>%s\n", after);
}

static void put_cbor(struct buf *out, const char *code, struct slice message)
{
	const struct slice items[] = {S("__type"), slice_str(code),
				      S("message"), message};

	buf_u8(out, CBOR_MAP_OF_TWO);
	for (size_t i = 0; i < ARRAY_LEN(items); i++) {
		buf_u8(out, CBOR_TEXT16);
		buf_str16(out, items[i]);
	}
}

/* Returns the body's type. */
static struct slice put_body(struct buf *out, struct slice sent_type,
			     struct slice service, const char *code,
			     struct slice message)
{
	if (sigv4_is_s3(service)) {
		put_xml(out, "", code, message, "");
	} else if (slice_eq(service, S("ec2"))) {
		put_xml(out, "<Response><Errors>", code, message,
			"</Errors></Response>");
	} else if (slice_starts(sent_type, S("application/x-www-form")) ||
		   slice_eq(service, S("route53")) ||
		   slice_eq(service, S("cloudfront"))) {
		put_xml(out, "<ErrorResponse>", code, message,
			"</ErrorResponse>");
	} else if (slice_holds(sent_type, S("cbor"))) {
		put_cbor(out, code, message);
		return sent_type;
	} else {
		buf_printf(out, "{\"__type\": \"%s\", \"message\": ", code);
		text_json(out, message);
		buf_str(out, "}\n");
		return S("application/json");
	}
	return S("application/xml");
}

void aws_error_send(struct http_stream *guest, const struct http_msg *request,
		    struct slice service, const struct refusal *why)
{
	AUTO(buf_fini) struct buf message = buf_new(MESSAGE_MAX);
	AUTO(buf_fini) struct buf body = buf_new(6 * MESSAGE_MAX);
	AUTO(http_msg_fini) struct http_msg head = {.status = why->status};
	struct slice smithy = http_value(request, S("smithy-protocol"));
	const char *code = code_of(why->status);

	buf_str(&message, "airlock: ");
	text_printable(&message, slice_str(why->reason));
	if (why->remedy[0] != '\0') {
		buf_str(&message, "; remedy: ");
		text_printable(&message, slice_str(why->remedy));
	}
	http_add(&head, S("Content-Type"),
		 put_body(&body, http_value(request, S("content-type")),
			  service, code, buf_slice(&message)));
	http_add(&head, S("X-Amzn-ErrorType"), slice_str(code));
	if (smithy.len > 0)
		http_add(&head, S("Smithy-Protocol"), smithy);
	head.has_body = head.has_length = true;
	head.length = buf_len(&body);
	guest->ops->send_head(guest, &head);
	guest->ops->send_body(guest, buf_slice(&body));
	guest->ops->send_end(guest, &(struct http_msg){0});
}
