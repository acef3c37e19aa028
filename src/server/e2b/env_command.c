/* airlock e2b env */
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/pem.h"
#include "crypto/crypto.h"
#include "server/admin/key.h"
#include "server/admin/operator.h"
#include "server/commands.h"
#include "server/e2b/local_tls.h"
#include "server/e2b/view.h"
#include "server/listener.h"
#include "store/admin.h"
#include "wire/vault.h"

#define ROOTS_FILE "e2b-roots.pem"
#define ROOTS_MAX (8 * MIB)

static void export(struct errand *r, const char *name, struct slice value)
{
	buf_printf(&r->output, "export %s='", name);
	for (size_t i = 0; i < value.len; i++) {
		if (value.ptr[i] == '\'')
			buf_str(&r->output, "'\\'");
		buf_u8(&r->output, value.ptr[i]);
	}
	buf_str(&r->output, "'\n");
}

static bool resolves_sandbox_names(void)
{
	struct addrinfo *found = NULL;

	if (getaddrinfo("any." E2B_LOCAL_DOMAIN ".", NULL, NULL, &found) != 0)
		return false;
	freeaddrinfo(found);
	return true;
}

/* The running server's, or else the one that the next will have. */
static struct slice listening_url(struct errand *r)
{
	const struct settings *s = &r->settings;
	AUTO(buf_fini) struct buf url = buf_new(KIB);
	struct err none;

	if (file_read(s->home.fd, LISTENER_URL_FILE, &url, &none) < 0 ||
	    buf_len(&url) == 0) {
		buf_clear(&url);
		buf_printf(&url, "%s://%s",
			   s->tls_cert != NULL ? "https" : "http",
			   s->listen != NULL ? s->listen : LISTENER_ADDRESS);
	}
	return arena_copy(&r->arena, slice_trim(buf_slice(&url)));
}

static struct slice authority_of(struct slice url)
{
	return slice_skip(url, slice_find(url, ':') + strlen("://"));
}

/* The name that we are called by decides how ports are named: e2b_domain(). */
static struct slice local_url(struct errand *r)
{
	static const struct slice here[] = {
		S_INIT("http://127.0.0.1:"), S_INIT("http://localhost:"),
		S_INIT("http://0.0.0.0:"), S_INIT("http://[::]:")};
	struct slice url = listening_url(r);

	for (size_t i = 0; i < ARRAY_LEN(here); i++)
		if (slice_starts(url, here[i]))
			return arena_join(&r->arena,
					  here[resolves_sandbox_names()],
					  slice_skip(url, here[i].len));
	return url;
}

static int choose_url(struct errand *r, struct slice *url, struct err *e)
{
	const char *given = cli_value(r->args, "url");

	*url = given != NULL ? slice_str(given) : local_url(r);
	if (slice_ends(*url, S("/")))
		url->len--;
	if ((!slice_starts(*url, S("http://")) &&
	     !slice_starts(*url, S("https://"))) ||
	    authority_of(*url).len == 0 || slice_has(authority_of(*url), '/'))
		return err_set(
			e, ERR_INVALID,
			"--url: give a scheme, host and port alone, as in http://" LISTENER_ADDRESS);
	return 0;
}

/* The variable replaces a program's roots, so ours joins those that it had. */
static int write_roots(struct errand *r, const char *path, struct err *e)
{
	AUTO(buf_fini) struct buf usual = buf_new(ROOTS_MAX);
	AUTO(buf_fini) struct buf roots = buf_new(2 * ROOTS_MAX);
	AUTO(buf_fini) struct buf ours = buf_new(ROOTS_MAX);
	AUTO(freep) char *draft = xasprintf("%s.%d", path, getpid());
	const char *from = getenv("SSL_CERT_FILE");

	if (from == NULL || access(from, F_OK) < 0)
		from = pem_system_roots();
	if (local_tls_ensure(&r->settings.home, &ours, e) < 0 ||
	    (from != NULL && file_read(AT_FDCWD, from, &usual, e) < 0))
		return -1;
	pem_copy_certificates(&roots, buf_slice(&usual));
	if (!slice_holds(buf_slice(&roots), buf_slice(&ours)))
		buf_put(&roots, buf_slice(&ours));
	if (file_write(AT_FDCWD, draft, buf_slice(&roots), 0600, e) < 0)
		return -1;
	return rename(draft, path) < 0 ? err_sys(e, "replace %s", path) : 0;
}

static int export_roots(struct errand *r, struct err *e)
{
	AUTO(freep)
	char *path = xasprintf("%s/" ROOTS_FILE, r->settings.home.path);
	const char *of_node = getenv("NODE_EXTRA_CA_CERTS");

	if (write_roots(r, path, e) < 0)
		return -1;
	export(r, "SSL_CERT_FILE", slice_str(path));
	if (of_node == NULL || strcmp(of_node, path) == 0)
		export(r, "NODE_EXTRA_CA_CERTS", slice_str(path));
	return 0;
}

static int export_key(struct errand *r, struct db *db, struct err *e)
{
	const char *tenant = r->state, *held = getenv("E2B_API_KEY");
	char *key = arena_alloc(&r->arena, KEY_SIZE, 1);
	char id[KEY_ID_SIZE], hash[KEY_HASH_SIZE];
	struct key_row *row = NULL;

	key_hash(slice_str(held), hash);
	if (key_row_by_hash(db, hash, &r->arena, &row, e) < 0)
		return -1;
	if (row != NULL && row->revoked_at == 0 &&
	    (!cli_flag(r->args, "tenant") ||
	     strcmp(row->tenant, tenant) == 0)) {
		export(r, "E2B_API_KEY", slice_str(held));
		return 0;
	}
	key_new(key, id);
	key_hash(slice_str(key), hash);
	export(r, "E2B_API_KEY", slice_str(key));
	if (key_row_insert(db, &(struct key_row){id, tenant, "e2b", now_ms()},
			   hash, e) < 0)
		return -1;
	log_say("made a new API key; `airlock key revoke %s` ends it", id);
	return 0;
}

static int export_all(struct db *db, void *arg, struct err *e)
{
	struct errand *r = arg;
	struct slice url;

	if (choose_url(r, &url, e) < 0)
		return -1;
	export(r, "E2B_API_URL", url);
	export(r, "E2B_SANDBOX_URL", url);
	export(r, "E2B_VOLUME_API_URL", url);
	export(r, "E2B_DOMAIN",
	       e2b_domain(&r->arena, authority_of(url), false));
	if (slice_starts(url, S("http:")) && export_roots(r, e) < 0)
		return -1;
	return export_key(r, db, e);
}

static int e2b_env(const struct cli_args *args, struct err *e)
{
	AUTO(errand_fini) struct errand r = {0};
	char tenant[VAULT_NAME_LEN + 1] = VAULT_TENANT_DEFAULT;

	crypto_init();
	errand_init(&r, args);
	r.state = tenant;
	if (cli_flag(args, "tenant") &&
	    vault_name_parse(slice_str(cli_value(args, "tenant")), "tenant",
			     tenant, e) < 0)
		return cli_misuse(args, e->text);
	if (strcmp(tenant, VAULT_LOGINS) == 0)
		return cli_misuse(
			args, "tenant " VAULT_LOGINS
			      " holds providers' logins, and can have no key");
	return errand_run(&r, true, export_all, e);
}

static const struct cli_option options[] = {
	{"url", "URL",
	 "Where the SDKs reach the server (default: where it listens)"},
	{"tenant", "NAME", "Whose key to make (default: default)"},
	{0},
};

const struct cli_command e2b_env_command = {
	.name = "e2b env",
	.summary = "Print the variables that aim E2B's SDKs at this server",
	.details =
		"Use it as: eval \"$(airlock e2b env)\"\n"
		"\n"
		"It makes an API key, unless E2B_API_KEY holds one of this server's already.",
	.options = options,
	.run = e2b_env,
};
