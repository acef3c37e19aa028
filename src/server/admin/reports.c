/* Routes that only tell: metrics, and the API's description. */
#include "server/admin/metrics.h"
#include "server/call.h"
#include "server/openapi/document.h"

static void describe_api(struct call *c)
{
	call_answer_bytes(c, 200, "application/json", openapi_document);
}

/* The body, with its password, stays unread. */
static void refuse_login(struct call *c)
{
	call_refuse(
		c, API_UNAUTHORIZED,
		"this server has no accounts or passwords: on its machine, run `airlock key create NAME`, and use what it prints as the token");
}

const struct route report_routes[] = {
	{"GET", "/metrics", ACCESS_KEY, .work = metrics_gather,
	 .then = metrics_answer},
	{"GET", "/openapi.json", ACCESS_PUBLIC, .then = describe_api},
	{"GET", "/openapi-m1.json", ACCESS_PUBLIC, .then = describe_api},
	{"GET", "/openapi-full.json", ACCESS_PUBLIC, .then = describe_api},
	{"POST", "/auth/v1/sessions", ACCESS_PUBLIC, .then = refuse_login},
	{0},
};
