#include "server/route.h"

static const struct {
	const struct route *routes;
	unsigned sets;
} tables[] = {
	{meta_routes, ROUTES_OF_SERVER},
	{sandbox_routes, ROUTES_OF_SERVER},
	{operation_routes, ROUTES_OF_SERVER},
	{session_routes, ROUTES_OF_SERVER},
	{process_routes, ROUTES_OF_SERVER},
	{file_routes, ROUTES_OF_SERVER},
	{port_routes, ROUTES_OF_SERVER},
	{task_routes, ROUTES_OF_SERVER},
	{secret_routes, ROUTES_OF_SERVER},
	{template_routes, ROUTES_OF_SERVER},
	{profile_routes, ROUTES_OF_SERVER},
	{report_routes, ROUTES_OF_SERVER},
	{audit_routes, ROUTES_OF_SERVER},
	{allow_routes, ROUTES_OF_SERVER},
	{dashboard_routes, ROUTES_OF_SERVER},

	{e2b_create_routes, ROUTES_OF_SERVER},
	{e2b_list_routes, ROUTES_OF_SERVER},
	{e2b_sandbox_routes, ROUTES_OF_SERVER},
	{e2b_snapshot_routes, ROUTES_OF_SERVER},
	{e2b_secret_routes, ROUTES_OF_SERVER},
	{e2b_log_routes, ROUTES_OF_SERVER},
	{e2b_metric_routes, ROUTES_OF_SERVER},
	{e2b_template_routes, ROUTES_OF_SERVER},
	{volume_routes, ROUTES_OF_SERVER},
	{envd_routes, ROUTES_OF_SERVER | ROUTES_OF_ENVD},
	{envd_port_routes, ROUTES_OF_PORTS},
};

const struct route *route_at(size_t index)
{
	for (size_t i = 0; i < ARRAY_LEN(tables); i++)
		for (const struct route *r = tables[i].routes; r->path != NULL;
		     r++)
			if (!route_is_e2b(r) &&
			    tables[i].routes != dashboard_routes &&
			    index-- == 0)
				return r;
	return NULL;
}

/* Takes a parameter's value from the start of *path. */
static bool take_parameter(struct slice name, bool before_verb,
			   struct slice *path, struct route_match *m)
{
	bool is_rest = slice_ends(name, S("..."));
	struct slice value = *path;

	if (is_rest)
		name.len -= strlen("...");
	else
		value.len = slice_find(value, '/');
	if (before_verb)
		value.len = slice_find(value, ':');
	*path = slice_skip(*path, value.len);
	REQUIRE(m->count < ROUTE_PARAMETERS_MAX);
	m->names[m->count] = name;
	m->values[m->count++] = value;
	return is_rest || value.len > 0;
}

static bool matches(struct slice pattern, struct slice path,
		    struct route_match *m)
{
	while (pattern.len > 0) {
		bool has_parameter = slice_has(pattern, '{');
		struct slice literal = slice_cut(&pattern, '{');

		if (!slice_starts(path, literal))
			return false;
		path = slice_skip(path, literal.len);
		if (!has_parameter)
			break;
		struct slice name = slice_cut(&pattern, '}');
		if (!take_parameter(name, slice_starts(pattern, S(":")), &path,
				    m))
			return false;
	}
	return path.len == 0;
}

/* "{id}:kill" fits "x:kill" better than "{id}" does. */
static size_t looseness(const struct route_match *m)
{
	size_t len = 0;

	for (size_t i = 0; i < m->count; i++)
		len += m->values[i].len;
	return len;
}

static void offer(const struct route *r, struct slice method, struct slice path,
		  struct route_match *best)
{
	struct route_match m = {.route = r};

	if (!matches(slice_str(r->path), path, &m))
		return;
	if (strcmp(r->method, "*") != 0 &&
	    !slice_eq(method, slice_str(r->method)))
		best->other_method = true;
	else if (best->route == NULL || looseness(&m) < looseness(best))
		*best = m;
}

void route_find(enum route_set set, struct slice method, struct slice path,
		struct route_match *out)
{
	*out = (struct route_match){0};
	if (set == ROUTES_OF_SERVER && slice_starts(path, S("/api/v1/")))
		path = slice_skip(path, strlen("/api"));
	for (size_t i = 0; i < ARRAY_LEN(tables); i++)
		for (const struct route *r = tables[i].routes;
		     (tables[i].sets & set) != 0 && r->path != NULL; r++)
			offer(r, method, path, out);
}
