#include "net/config.h"

#include "base/mem.h"
#include "base/text.h"

#define DNS_PORT 53
#define HTTP_PORT 80

void net_config_fini(struct net_config *c)
{
	free(c->grants.items);
	free(c->no_proxy.items);
	free(c->tls_waivers.items);
	free(c->redirects);
	explicit_bzero(c, sizeof(*c));
}

/* The operator may also name a host by one label, such as "localhost". */
static int operator_host(struct slice s, struct host *out, struct err *e)
{
	if (s.len == 0 || s.len > HOST_LABEL_LEN || slice_has(s, '.') ||
	    slice_has(s, ':'))
		return host_parse(s, out, e);

	/* Judged as the last label of a longer name. */
	AUTO(freep) char *longer = xasprintf("a.%.*s", SLICE_FMT(s));
	if (host_parse(slice_str(longer), out, e) < 0)
		return err_set(e, ERR_INVALID, "\"%.*s\" is not a host name",
			       SLICE_FMT(s));
	memmove(out->text, out->text + 2, strlen(out->text) - 1);
	return 0;
}

static struct slice unbracketed(struct slice s)
{
	if (slice_starts(s, S("[")) && slice_ends(s, S("]")))
		return slice_of(s.ptr + 1, s.len - 2);
	return s;
}

static void pattern_of_host(struct net_pattern *p)
{
	p->kind = p->name.is_addr ? PATTERN_RANGE : PATTERN_NAME;
	p->range = cidr_of(&p->name.addr);
}

static int parse_pattern(struct slice s, struct net_pattern *p,
			 int (*parse_host)(struct slice, struct host *,
					   struct err *),
			 struct err *e)
{
	struct slice host;

	if (slice_has(s, '/') && slice_starts_nocase(s, S("http")))
		return err_set(e, ERR_INVALID, "give HOST[:PORT], not a URL");
	if (host_split_port(s, &host, &p->port, e) < 0)
		return -1;
	if (slice_has(host, '/')) {
		p->kind = PATTERN_RANGE;
		return cidr_parse(unbracketed(host), &p->range, e);
	}
	bool wildcard = slice_starts(host, S("*."));
	if (parse_host(slice_skip(host, wildcard ? 2 : 0), &p->name, e) < 0)
		return -1;
	if (wildcard && p->name.is_addr)
		return err_set(e, ERR_INVALID, "an address has no subdomains");
	pattern_of_host(p);
	if (wildcard)
		p->kind = PATTERN_BELOW;
	return 0;
}

static void patterns_add(struct net_patterns *list, const struct net_pattern *p)
{
	list->items = xreallocarray(list->items, list->n + 1, sizeof(*p));
	list->items[list->n++] = *p;
}

static int add_pattern(struct net_patterns *list, struct slice s, struct err *e)
{
	struct net_pattern p = {0};

	if (parse_pattern(s, &p, host_parse, e) < 0)
		return -1;
	patterns_add(list, &p);
	return 0;
}

int net_add_grant(struct net_config *c, struct slice s, struct err *e)
{
	return add_pattern(&c->grants, s, e);
}

int net_add_tls_waiver(struct net_config *c, struct slice s, struct err *e)
{
	return add_pattern(&c->tls_waivers, s, e);
}

int net_add_no_proxy(struct net_config *c, struct slice s, struct err *e)
{
	struct net_pattern p = {.kind = PATTERN_ANY};

	if (slice_starts(s, S(".")))
		s = slice_skip(s, 1);
	if (!slice_eq(s, S("*")) && parse_pattern(s, &p, operator_host, e) < 0)
		return -1;
	if (p.kind == PATTERN_NAME)
		p.kind = PATTERN_TREE;
	patterns_add(&c->no_proxy, &p);
	return 0;
}

/* Takes HOST:PORT from the front of *rest. What is empty stays zero. */
static int cut_endpoint(struct slice *rest, struct endpoint *out, struct err *e)
{
	size_t len = slice_starts(*rest, S("[")) ? slice_find(*rest, ']') + 1
						 : slice_find(*rest, ':');
	struct slice host = slice_head(*rest, len);
	uint64_t port = 0;

	if (!slice_starts(slice_skip(*rest, len), S(":")))
		return err_set(e, ERR_INVALID, "a part is missing");
	*rest = slice_skip(*rest, len + 1);
	struct slice digits = slice_cut(rest, ':');
	if (digits.len > 0 &&
	    (!slice_to_u64(digits, UINT16_MAX, &port) || port == 0))
		return err_set(e, ERR_INVALID, "\"%.*s\" is not a port",
			       SLICE_FMT(slice_head(digits, 64)));
	out->port = (uint16_t)port;
	return host.len > 0 ? operator_host(host, &out->host, e) : 0;
}

int net_add_redirect(struct net_config *c, struct slice s, struct err *e)
{
	static const char form[] =
		"expected HOST:PORT:ADDR:PORT, with IPv6 in brackets";
	struct net_redirect r = {0};
	struct endpoint from = {0};

	if (cut_endpoint(&s, &from, e) < 0 || cut_endpoint(&s, &r.to, e) < 0)
		return err_wrap(e, form);
	if (s.len > 0)
		return err_set(e, ERR_INVALID, form);
	r.from.name = from.host;
	r.from.port = from.port;
	if (from.host.text[0] != '\0')
		pattern_of_host(&r.from);
	c->redirects =
		xreallocarray(c->redirects, c->nredirects + 1, sizeof(r));
	c->redirects[c->nredirects++] = r;
	return 0;
}

static int parse_login(struct slice s, struct net_proxy *out, struct err *e)
{
	AUTO(buf_fini) struct buf login = buf_new_wiped(PROXY_LOGIN_MAX);

	text_unpercent(&login, s);
	if (!slice_has(s, ':'))
		buf_u8(&login, ':');
	if (login.bad ||
	    !slice_to_str(buf_slice(&login), out->login, sizeof(out->login)))
		return err_set(
			e, ERR_INVALID,
			"the user and password are over %d bytes or hold a NUL",
			PROXY_LOGIN_MAX);
	return 0;
}

int net_set_proxy(struct net_config *c, struct slice s, struct err *e)
{
	struct endpoint at = {.port = HTTP_PORT};
	struct slice host;

	if (slice_starts_nocase(s, S("http://")))
		s = slice_skip(s, strlen("http://"));
	else if (s.len > 0 && memmem(s.ptr, s.len, "://", 3) != NULL)
		return err_set(e, ERR_INVALID,
			       "only an http:// proxy is supported");

	/* The last, since people leave those in a password unescaped. */
	const uint8_t *sign = s.len > 0 ? memrchr(s.ptr, '@', s.len) : NULL;
	if (sign != NULL) {
		struct slice login = slice_head(s, (size_t)(sign - s.ptr));

		if (parse_login(login, &c->proxy, e) < 0)
			return -1;
		s = slice_skip(s, login.len + 1);
	}
	if (slice_ends(s, S("/")))
		s.len--;
	if (host_split_port(s, &host, &at.port, e) < 0 ||
	    operator_host(host, &at.host, e) < 0)
		return err_set(e, ERR_INVALID,
			       "expected http://[USER:PASSWORD@]HOST:PORT");
	c->proxy.at = at;
	return 0;
}

int net_set_resolver(struct net_config *c, struct slice s, struct err *e)
{
	if (endpoint_parse(s, DNS_PORT, &c->resolver, e) < 0)
		return -1;
	if (!c->resolver.host.is_addr)
		return err_set(e, ERR_INVALID,
			       "give the resolver's address, not its name");
	return 0;
}

static bool is_below(const struct host *h, const struct host *parent)
{
	struct slice name = slice_str(h->text), tail = slice_str(parent->text);

	return !h->is_addr && name.len > tail.len && slice_ends(name, tail) &&
	       name.ptr[name.len - tail.len - 1] == '.';
}

static bool matches(const struct net_pattern *p, const struct endpoint *ep)
{
	const struct host *h = &ep->host;

	if (p->port != 0 && p->port != ep->port)
		return false;
	switch (p->kind) {
	case PATTERN_ANY:
		return true;
	case PATTERN_NAME:
		return host_eq(h, &p->name);
	case PATTERN_BELOW:
		return is_below(h, &p->name);
	case PATTERN_TREE:
		return host_eq(h, &p->name) || is_below(h, &p->name);
	case PATTERN_RANGE:
		return h->is_addr && cidr_contains(&p->range, &h->addr);
	}
	return false;
}

bool net_patterns_match(const struct net_patterns *list,
			const struct endpoint *ep)
{
	for (size_t i = 0; i < list->n; i++)
		if (matches(&list->items[i], ep))
			return true;
	return false;
}

struct net_route net_route(const struct net_config *c,
			   const struct endpoint *to)
{
	struct net_route route = {.target = *to};

	for (size_t i = 0; i < c->nredirects; i++) {
		const struct net_redirect *r = &c->redirects[i];

		if (!matches(&r->from, to))
			continue;
		route.vouched = r->to.host.text[0] != '\0';
		if (route.vouched)
			route.target.host = r->to.host;
		if (r->to.port != 0)
			route.target.port = r->to.port;
		break;
	}
	route.proxied = c->proxy.at.port != 0 &&
			!net_patterns_match(&c->no_proxy, to) &&
			!net_patterns_match(&c->no_proxy, &route.target);
	return route;
}
