/*
 * The files are the same for everyone, and hold no data. The page asks for a
 * key and sends it as any client would, so no request has ambient authority.
 */
#include "server/dashboard/dashboard.h"

#define ROOT "/dashboard/"

/* With no trusted type to be had, no string can become markup or script. */
#define POLICY                                                                 \
	"default-src 'none'; script-src 'self'; style-src 'self'; "            \
	"img-src 'self'; connect-src 'self'; base-uri 'none'; "                \
	"form-action 'none'; frame-ancestors 'none'; "                         \
	"require-trusted-types-for 'script'; trusted-types 'none'"

static bool is_our_origin(const struct call *c, struct slice origin)
{
	struct slice scheme = slice_starts(origin, S("https:")) ? S("https://")
								: S("http://");

	return slice_starts(origin, scheme) &&
	       slice_eq_nocase(slice_skip(origin, scheme.len),
			       call_authority(c));
}

/*
 * Another origin cannot send the first field, since we answer no preflight.
 * The others are the browser's own word. It gives Sec-Fetch-Site only over TLS
 * and on loopback, but that holds behind a proxy that rewrites Host.
 */
bool dashboard_is_caller(const struct call *c)
{
	struct slice site = http_value(&c->head, S("sec-fetch-site"));

	if (c->route->access != ACCESS_KEY ||
	    http_next(&c->head, S("x-airlock-dashboard"), NULL) == NULL)
		return false;
	if (site.len > 0)
		return slice_eq(site, S("same-origin"));
	return is_our_origin(c, http_value(&c->head, S("origin")));
}

static void serve_file(struct call *c)
{
	const char *name = call_parameter(c, "file");
	const struct web_file *f = web_files;

	if (name[0] == '\0')
		name = "index.html";
	while (f->name != NULL && strcmp(f->name, name) != 0)
		f++;
	if (f->name == NULL) {
		call_refuse(c, API_NOT_FOUND, "the dashboard has no such file");
		return;
	}
	http_add(&c->reply, S("content-security-policy"), S(POLICY));
	http_add(&c->reply, S("cross-origin-opener-policy"), S("same-origin"));
	http_add(&c->reply, S("cross-origin-resource-policy"),
		 S("same-origin"));
	http_add(&c->reply, S("referrer-policy"), S("same-origin"));
	call_answer_bytes(c, 200, f->type, f->content);
}

static void lead_there(struct call *c)
{
	http_add(&c->reply, S("location"), S(ROOT));
	call_answer(c, 302, NULL);
}

const struct route dashboard_routes[] = {
	{"GET", "/", ACCESS_PUBLIC, .then = lead_there},
	{"GET", "/dashboard", ACCESS_PUBLIC, .then = lead_there},
	{"GET", ROOT "{file...}", ACCESS_PUBLIC, .then = serve_file},
	{0},
};
