/*
 * Any bytes as a reference, a document or an encoded source. What is accepted
 * has one encoding, and makes a request whose head is well formed.
 */
#include "fuzz/fuzz.h"
#include "provider/service.h"

static void write_request(const struct source *s)
{
	struct job j = {.source = *s, .request.login = S("AKID:key:token")};
	struct service_request r = {.body = buf_new(SERVICE_REQUEST_MAX)};
	struct err e;

	REQUIRE(source_server(s).port != 0);
	if (service_of(s->kind)->write(&j, &r, &e) == 0) {
		REQUIRE(!r.body.bad && service_is_token(r.head.authority) &&
			service_is_token(r.head.target));
		for (size_t i = 0; i < r.head.nfields; i++)
			REQUIRE(http_is_value(r.head.fields[i].value));
	}
	http_msg_fini(&r.head);
	buf_fini(&r.body);
}

static bool use(struct slice encoded)
{
	AUTO(buf_fini) struct buf again = buf_new(SOURCE_MAX);
	AUTO(buf_fini) struct buf shown = buf_new(2 * SOURCE_MAX);
	struct source s;
	struct err e;

	if (source_decode(encoded, &s, &e) < 0)
		return false;
	REQUIRE(source_encode(&s, &again, &e) == 0 &&
		slice_eq(buf_slice(&again), encoded));
	source_describe(&s, &shown);
	if (source_is_local(&s))
		REQUIRE(!source_is_under(&s, buf_slice(&shown)));
	else
		write_request(&s);
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_fini) struct buf encoded = buf_new(SOURCE_MAX);
	struct slice text = slice_of(data, size), json = text;
	struct slice type = slice_cut(&json, ' ');
	struct err e;

	use(text);
	if ((source_has_type(type)
		     ? source_from_document(type, json, &encoded, &e)
		     : source_from_reference(text, &encoded, &e)) == 0)
		REQUIRE(use(buf_slice(&encoded)));
	return 0;
}
