#include "server/gate.h"

#include "base/host.h"
#include "server/dashboard/dashboard.h"
#include "server/e2b/access.h"

size_t route_body_max(const struct route *r)
{
	return r->body_max != 0 ? r->body_max : BODY_MAX_USUAL;
}

void gate_refuse_size(struct call *c)
{
	call_refuse(c, API_TOO_LARGE, "the body must be at most %zu bytes",
		    route_body_max(c->route));
}

static void list_methods(struct call *c, enum route_set set)
{
	static const struct slice methods[] = {S_INIT("GET"), S_INIT("POST"),
					       S_INIT("PUT"), S_INIT("PATCH"),
					       S_INIT("DELETE")};
	char room[64];
	struct buf allowed = buf_over(room, sizeof(room));

	for (size_t i = 0; i < ARRAY_LEN(methods); i++) {
		struct route_match m;

		route_find(set, methods[i], c->path, &m);
		if (m.route != NULL)
			buf_printf(&allowed, "%s%.*s",
				   buf_len(&allowed) > 0 ? ", " : "",
				   SLICE_FMT(methods[i]));
	}
	http_add(&c->reply, S("allow"),
		 arena_copy(&c->arena, buf_slice(&allowed)));
}

static int find_route(struct call *c)
{
	enum route_set set = e2b_aim(c);

	c->query = c->head.target;
	c->path = slice_cut(&c->query, '?');
	route_find(set, c->head.method, c->path, &c->match);
	c->route = c->match.route;
	/* A verb that we lack is no part of an id. */
	if (c->route == NULL && c->match.other_method &&
	    !(slice_eq(c->head.method, S("POST")) && slice_has(c->path, ':'))) {
		list_methods(c, set);
		return call_fail(c, API_METHOD,
				 "this path does not take that method");
	}
	if (c->route == NULL || c->route->access == ACCESS_NONE)
		return call_fail(
			c, API_NOT_FOUND,
			"there is no such route; /openapi.json lists them");
	if (slice_holds(c->head.target, S("%00")))
		return call_fail(c, API_INVALID,
				 "the path and query must hold no NUL");
	return 0;
}

static bool is_our_name(const struct settings *s, struct slice authority)
{
	struct slice name = slice_head(authority, slice_find(authority, ':'));
	struct addr ignored;

	for (size_t i = 0; i < s->server_name.n; i++)
		if (slice_eq_nocase(name, slice_str(s->server_name.items[i])))
			return true;
	return slice_starts(name, S("[")) || addr_parse(name, &ignored) ||
	       slice_eq_nocase(name, S("localhost")) ||
	       slice_eq_nocase(name, S(E2B_LOCAL_DOMAIN));
}

/*
 * A page on a name that its owner points at us is of our own origin, for all
 * that a browser knows. That gains it nothing where it would need a key.
 */
static int check_host(struct call *c)
{
	const struct settings *s = c->server->settings;
	struct slice authority =
		c->aim.by_host ? c->aim.domain : call_authority(c);

	if ((c->server->open_to_all || s->server_name.n > 0) &&
	    !is_our_name(s, authority))
		return call_fail(
			c, API_FORBIDDEN,
			"this server does not go by the name in Host; its operator can add it with --server-name");
	return 0;
}

/* Browsers set these, and a page can neither forge nor drop them. */
static int check_origin(struct call *c)
{
	struct slice site = http_value(&c->head, S("sec-fetch-site"));

	/* A guest's page must have an origin of its own. */
	if (c->route->access == ACCESS_PORT && !c->aim.by_host && site.len > 0)
		return call_fail(
			c, API_FORBIDDEN,
			"a browser reaches a sandbox's port only at PORT-ID." E2B_LOCAL_DOMAIN);
	if (route_needs_key(c->route) && !dashboard_is_caller(c) &&
	    (http_next(&c->head, S("origin"), NULL) != NULL ||
	     (site.len > 0 && !slice_eq(site, S("none")))))
		return call_fail(
			c, API_FORBIDDEN,
			"a web page cannot call this route; call it from your backend, and give the page an attach token");
	return 0;
}

static int check_body(struct call *c)
{
	struct slice rest = http_value(&c->head, S("content-type"));
	struct slice type = slice_trim(slice_cut(&rest, ';'));
	enum route_body kind = c->route->body;

	if (!c->head.has_body || (kind != BODY_JSON && kind != BODY_BYTES))
		return 0;
	if (c->head.has_length && c->head.length > route_body_max(c->route)) {
		gate_refuse_size(c);
		return -1;
	}
	if (kind == BODY_JSON && type.len > 0 &&
	    !slice_eq_nocase(type, S("application/json")) &&
	    !slice_ends(type, S("+json")))
		return call_fail(
			c, API_MEDIA_TYPE,
			"send the body with Content-Type: application/json");
	return 0;
}

int gate_admit(struct call *c)
{
	struct slice credentials = http_value(&c->head, S("authorization"));

	if (find_route(c) < 0 || check_host(c) < 0 || check_origin(c) < 0 ||
	    check_body(c) < 0)
		return -1;
	if (c->server->draining && !c->route->while_draining)
		return call_fail(c, API_UNAVAILABLE,
				 "the server is shutting down");
	if (slice_eq_nocase(slice_cut(&credentials, ' '), S("Bearer")))
		c->bearer = slice_trim(credentials);
	if (c->route->access == ACCESS_E2B_KEY &&
	    http_next(&c->head, S("x-api-key"), NULL) != NULL)
		c->bearer = http_value(&c->head, S("x-api-key"));
	return 0;
}
