#include "guest/environment.h"

#include <search.h>

#include "base/mem.h"
#include "guest/trust.h"

#define DEFAULT_PATH                                                           \
	"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define DEFAULTS_MAX 6

/* How each family of clients is told of a bundle: see docs/clients.md. */
static const char *const bundle_variables[] = {
	"AWS_CA_BUNDLE",
	"CARGO_HTTP_CAINFO",
	"CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
	"CONDA_SSL_VERIFY",
	"CURL_CA_BUNDLE",
	"DENO_CERT",
	"GIT_SSL_CAINFO",
	"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
	"HTTPLIB2_CA_CERTS",
	"NIX_SSL_CERT_FILE",
	"NODE_EXTRA_CA_CERTS",
	"PIP_CERT",
	"REQUESTS_CA_BUNDLE",
	"SSL_CERT_FILE",
};

/* Lists that users have their own reasons to set. Our item goes first. */
static const struct list_variable {
	const char *name, *item, *separator;
} list_variables[] = {
	{"JAVA_TOOL_OPTIONS", "-Djavax.net.ssl.trustStore=" TRUST_KEYSTORE,
	 " "},
	{"PYTHONPATH", TRUST_PYTHON, ":"},
};

struct variables {
	struct arena *arena;
	char **entries; /* with room for all that will be put */
	size_t count;
	void *by_name; /* a tsearch() tree of pointers into entries */
};

static int compare_names(const void *a, const void *b)
{
	const char *left = *(char *const *)a, *right = *(char *const *)b;

	return strncmp(left, right, strcspn(left, "=") + 1);
}

static void put(struct variables *v, char *entry)
{
	char **unused = &v->entries[v->count];

	if (strchr(entry, '=') == NULL)
		return;
	*unused = entry;
	char ***slot = tsearch(unused, &v->by_name, compare_names);
	REQUIRE(slot != NULL);
	if (*slot == unused)
		v->count++;
	else
		**slot = TAKE(*unused);
}

static void set(struct variables *v, const char *name, const char *value)
{
	AUTO(freep) char *entry = xasprintf("%s=%s", name, value);

	put(v, arena_str(v->arena, slice_str(entry)));
}

static void prepend(struct variables *v, const struct list_variable *list)
{
	AUTO(freep) char *key = xasprintf("%s=", list->name);
	char ***slot = tfind(&key, &v->by_name, compare_names);
	const char *rest = slot != NULL ? **slot + strlen(key) : "";
	const char *separator = rest[0] != '\0' ? list->separator : "";
	AUTO(freep)
	char *value = xasprintf("%s%s%s", list->item, separator, rest);

	set(v, list->name, value);
}

static void add_tools(struct variables *v)
{
	const char *key = "PATH=";
	char ***slot = tfind(&key, &v->by_name, compare_names);
	AUTO(freep)
	char *value = xasprintf("%s:" GUEST_TOOLS, **slot + strlen(key));

	set(v, "PATH", value);
}

static size_t length_of(char *const *list)
{
	size_t n = 0;

	while (list != NULL && list[n] != NULL)
		n++;
	return n;
}

static void put_all(struct variables *v, char *const *list)
{
	for (; list != NULL && *list != NULL; list++)
		put(v, *list);
}

static void keep(UNUSED void *slot)
{
}

char **environment_for(const struct environment *shared,
		       const struct guest_command *command,
		       const struct account *account, struct arena *a)
{
	size_t most = DEFAULTS_MAX + ARRAY_LEN(bundle_variables) +
		      ARRAY_LEN(list_variables) + length_of(shared->bound) +
		      length_of(command->env);
	struct variables v = {a, arena_alloc(a, most + 1, sizeof(char *))};

	set(&v, "HOME", account->home);
	set(&v, "LANG", "C.UTF-8");
	set(&v, "LOGNAME", account->name);
	set(&v, "PATH", DEFAULT_PATH);
	set(&v, "USER", account->name);
	if (slice_str(command->terminal.name).len > 0)
		set(&v, "TERM", command->terminal.name);
	for (size_t i = 0; shared->trusting && i < ARRAY_LEN(bundle_variables);
	     i++)
		set(&v, bundle_variables[i], TRUST_BUNDLE);
	put_all(&v, shared->bound);
	put_all(&v, command->env);
	for (size_t i = 0; shared->trusting && i < ARRAY_LEN(list_variables);
	     i++)
		prepend(&v, &list_variables[i]);
	if (shared->has_tools)
		add_tools(&v);
	tdestroy(v.by_name, keep);
	return v.entries;
}
