/*
 * Any bytes as what a server, a file or a command gave. Whatever the provider
 * makes of them, the vault can read.
 */
#include "fuzz/fuzz.h"
#include "provider/service.h"

static void try(const struct source *s, uint16_t status, struct slice body)
{
	AUTO(buf_fini) struct buf frame = buf_new(PROVIDER_ANSWER_MAX);
	AUTO(job_fini) struct job j = {0};
	struct provider_answer a = {0};
	struct err e;

	job_init(&j);
	j.source = *s;
	if ((source_is_local(s) ? job_take_text(&j, body, &e)
				: service_read(&j, status, body, &e)) < 0) {
		a.error = e;
	} else {
		REQUIRE(status == 200 || source_is_local(s));
		a.value = buf_slice(&j.value);
		a.expires_ms = j.expires_ms;
	}
	a.refresh_token = buf_slice(&j.refresh_token);
	provider_answer_write(&a, &frame);

	struct reader r = rd_new(buf_slice(&frame));
	REQUIRE(!frame.bad && provider_answer_read(&r, &a, &e) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct source sources[] = {
		{SOURCE_COMMAND},
		{SOURCE_AWS},
		{SOURCE_AWS, {[SOURCE_FIELD] = S_INIT("a")}},
		{SOURCE_HASHICORP},
		{SOURCE_HASHICORP, {S_INIT("/data/"), S_INIT("a")}},
		{SOURCE_OAUTH2,
		 {S_INIT("https://a.example"),
		  [SOURCE_CLIENT_ID] = S_INIT("me"),
		  [SOURCE_REFRESH_TOKEN] = S_INIT("old")}},
		{SOURCE_GITHUB_APP},
	};

	for (size_t i = 0; i < ARRAY_LEN(sources); i++) {
		try(&sources[i], 200, slice_of(data, size));
		try(&sources[i], 400, slice_of(data, size));
	}
	return 0;
}
