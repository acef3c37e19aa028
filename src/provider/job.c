#include "provider/job.h"

#include <time.h>

#include "base/jail.h"
#include "base/json_scan.h"

_Static_assert(JAIL_UDP_FD < JOB_FDS_RESERVED, "the jail replaces that one");

void job_init(struct job *j)
{
	*j = (struct job){
		.value = buf_new_wiped(PROVIDER_VALUE_MAX),
		.refresh_token = buf_new_wiped(SOURCE_MAX),
	};
}

void job_fini(struct job *j)
{
	buf_fini(&j->value);
	buf_fini(&j->refresh_token);
}

int job_wait(struct job *j, struct err *e)
{
	if (!j->failed)
		loop_run(j->loop);
	if (!j->failed)
		return 0;
	*e = j->error;
	return -1;
}

void job_fail(struct job *j, const struct err *why)
{
	if (!j->failed)
		j->error = *why;
	j->failed = true;
	loop_stop(j->loop);
}

int job_confine(struct err *e)
{
	static const struct jail_limits limits = {256 * MIB, 64};

	return jail_enter_sendless(&limits, e);
}

static int check_value(const struct job *j, struct err *e)
{
	if (j->value.bad)
		return err_set(e, ERR_LIMIT, "the value is over %zu bytes",
			       PROVIDER_VALUE_MAX);
	if (buf_len(&j->value) == 0)
		return err_set(e, ERR_INVALID, "the value is empty");
	return 0;
}

int job_take(struct job *j, struct slice value, struct err *e)
{
	buf_put(&j->value, value);
	return check_value(j, e);
}

int job_take_text(struct job *j, struct slice text, struct err *e)
{
	if (slice_ends(text, S("\n")))
		text.len -= slice_ends(text, S("\r\n")) ? 2 : 1;
	if (job_take(j, text, e) < 0)
		return -1;

	struct slice json = jscan_value(text);
	struct slice expiry = jscan_get(json, "Expiration");
	if (expiry.len == 0 || jscan_get(json, "Version").len == 0)
		return 0;
	return job_take_expiry(j, expiry, "Expiration", e);
}

int job_take_json(struct job *j, struct slice value, struct err *e)
{
	if (!jscan_is_string(value))
		return job_take(j, value, e);
	if (!jscan_string(&j->value, value))
		j->value.bad = true;
	return check_value(j, e);
}

int job_take_field(struct job *j, struct slice object, struct err *e)
{
	struct slice name = j->source.parts[SOURCE_FIELD];
	struct slice value = jscan_find(object, name);

	if (!jscan_is_object(object))
		return err_set(
			e, ERR_INVALID,
			"the secret is not a JSON object, so it has no field %.*s",
			SLICE_FMT(name));
	if (value.len == 0)
		return err_set(e, ERR_NOT_FOUND, "the secret has no field %.*s",
			       SLICE_FMT(name));
	return job_take_json(j, value, e);
}

static bool parse_time(const char *text, time_t *out)
{
	struct tm day = {0}, zone = {0};

	text = strptime(text, "%Y-%m-%dT%H:%M:%S", &day);
	if (text != NULL && *text == '.')
		text += 1 + strspn(text + 1, "0123456789");
	if (text == NULL || (text = strptime(text, "%z", &zone)) == NULL)
		return false;
	*out = timegm(&day) - zone.tm_gmtoff;
	return *text == '\0';
}

int job_take_expiry(struct job *j, struct slice value, const char *name,
		    struct err *e)
{
	char room[64] = "";
	struct buf text = buf_over(room, sizeof(room) - 1);
	time_t when;

	if (!jscan_string(&text, value) || !parse_time(room, &when))
		return err_set(e, ERR_INVALID,
			       "%s is not a time like 2030-01-02T15:04:05Z",
			       name);
	if (when <= (time_t)(j->began_ms / 1000))
		return err_set(
			e, ERR_UNAVAILABLE,
			"the value has already expired, by this machine's clock");
	j->expires_ms = (uint64_t)when * 1000;
	return 0;
}
