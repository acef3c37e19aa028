#include "sandbox/install.h"

#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "image/template.h"
#include "runtime/path.h"
#include "runtime/program.h"

#define LINKS_MAX 16
#define SHEBANG_MAX 256
#define ADVICE_MAX (16 * KIB)

/* What the host template shows. */
static const char *const system_folders[] = {"/usr", "/bin", "/sbin", NULL};

/* Where installers put commands, which a script's PATH often lacks. */
static const char *const usual_folders[] = {
	"~/.local/bin",	     "~/.nvm/versions/node/*/bin",
	"~/.npm-global/bin", "~/.claude/local/node_modules/.bin",
	"/opt/*/bin",
};

/* A folder with one of these beside its bin is an installation. */
static const char *const marks[] = {"lib", "libexec", "pyvenv.cfg",
				    "codex-package.json", NULL};

/* A folder with one of these is never mounted whole. */
static const char *const logins[] = {
	".claude",   ".claude.json", ".codex",	    ".credentials.json",
	".env",	     ".git/config",  ".npmrc",	    "auth.json",
	"etc/npmrc", "pip.conf",     "credentials", "credentials.toml",
	NULL,
};

struct finder {
	struct install *in;
	const struct strings *avoided;
	bool has_system; /* the sandbox has this machine's /usr */
	char home[PATH_MAX];
};

static const char *join(struct finder *f, const char *folder, const char *rest)
{
	AUTO(freep) char *path = path_join(folder, rest);

	return arena_str(&f->in->arena, slice_str(path));
}

static const char *parent_of(struct finder *f, const char *path)
{
	size_t len = (size_t)(strrchr(path, '/') - path);

	return arena_str(&f->in->arena, slice_of(path, MAX(len, 1)));
}

static bool ends_in(const char *path, const char *end)
{
	return slice_ends(slice_str(path), slice_str(end));
}

static bool is_below_any(const char *path, const char *const *folders)
{
	for (; folders != NULL && *folders != NULL; folders++)
		if (path_below(path, *folders) != NULL)
			return true;
	return false;
}

static bool has(struct finder *f, const char *folder, const char *name)
{
	return access(join(f, folder, name), F_OK) == 0;
}

static bool has_any(struct finder *f, const char *folder,
		    const char *const *names)
{
	for (; *names != NULL; names++)
		if (has(f, folder, *names))
			return true;
	return false;
}

bool install_is_within(const char *path, const struct strings *folders)
{
	char part[PATH_MAX], real[PATH_MAX];

	if (!slice_to_str(slice_str(path), part, sizeof(part)))
		return true;
	/* Whoever can write a folder on the way chooses where it leads. */
	for (char *end = part + strlen(part); end != NULL;
	     end = strrchr(part, '/')) {
		*end = '\0';
		if (realpath(part, real) != NULL &&
		    is_below_any(real, folders->items))
			return true;
	}
	return false;
}

/* Searching. Each of these returns the file, or NULL. */

static const char *look_at(struct finder *f, const char *file)
{
	char normal[PATH_MAX], real[PATH_MAX];

	if (!path_normalise(file, normal) || !program_at(normal, real) ||
	    install_is_within(normal, f->avoided))
		return NULL;
	return arena_str(&f->in->arena, slice_str(normal));
}

/* Of several, such as nvm's, the highest version. */
static const char *look_in_usual(struct finder *f, const char *pattern,
				 const char *name)
{
	const char *best = NULL;
	glob_t folders = {0};

	if (pattern[0] == '~')
		pattern = join(f, f->home, pattern + strlen("~/"));
	if (glob(pattern, GLOB_NOSORT, NULL, &folders) == 0) {
		for (size_t i = 0; i < folders.gl_pathc; i++) {
			const char *file =
				look_at(f, join(f, folders.gl_pathv[i], name));

			if (file != NULL &&
			    (best == NULL || strverscmp(file, best) > 0))
				best = file;
		}
	}
	globfree(&folders);
	return best;
}

static const char *search(struct finder *f, const char *name)
{
	struct slice rest = slice_str(getenv("PATH"));
	const char *file = NULL;

	if (strchr(name, '/') != NULL)
		return look_at(f, name);
	while (file == NULL && rest.len > 0) {
		const char *folder =
			arena_str(&f->in->arena, slice_cut(&rest, ':'));

		if (folder[0] == '/')
			file = look_at(f, join(f, folder, name));
	}
	for (size_t i = 0; file == NULL && i < ARRAY_LEN(usual_folders); i++)
		file = look_in_usual(f, usual_folders[i], name);
	return file;
}

/* What a file belongs to. */

static void add_root(struct finder *f, const char *root)
{
	struct strings *roots = &f->in->roots;
	size_t kept = 0;

	if (is_below_any(root, roots->items))
		return;
	for (size_t i = 0; i < roots->n; i++) {
		const char *other = TAKE(roots->items[i]);

		if (path_below(other, root) == NULL)
			roots->items[kept++] = other;
	}
	roots->n = kept;
	strings_add(roots, &f->in->arena, slice_str(root));
}

/* The folder directly below `folder` that path is in, or NULL. */
static const char *child_holding(struct finder *f, const char *folder,
				 const char *path)
{
	const char *rest = path_below(path, folder);
	const char *end = rest != NULL ? strchr(rest, '/') : NULL;

	if (end == NULL)
		return NULL;
	return arena_str(&f->in->arena, slice_of(path, (size_t)(end - path)));
}

/* A global package has its dependencies in it, and any other beside it. */
static const char *node_package_of(struct finder *f, const char *file)
{
	const char *at = strstr(file, "/node_modules/");

	if (at == NULL)
		return NULL;

	const char *modules = arena_str(
		&f->in->arena,
		slice_of(file, (size_t)(at - file) + strlen("/node_modules")));

	return ends_in(modules, "/lib/node_modules")
		       ? child_holding(f, modules, file)
		       : modules;
}

static const char *real_or_same(struct finder *f, const char *path)
{
	char real[PATH_MAX];

	if (realpath(path, real) == NULL)
		return path;
	return arena_str(&f->in->arena, slice_str(real));
}

static bool is_personal_to(struct finder *f, const char *home,
			   const char *folder)
{
	return path_below(home, folder) != NULL ||
	       (strcmp(parent_of(f, folder), home) == 0 &&
		strrchr(folder, '/')[1] == '.' &&
		!has(f, folder, "pyvenv.cfg"));
}

/* The home, what is above it, and its dot folders hold more than programs. */
static bool is_personal(struct finder *f, const char *folder)
{
	return is_personal_to(f, f->home, folder) ||
	       is_personal_to(f, real_or_same(f, f->home),
			      real_or_same(f, folder));
}

/* The folder that was installed together with the file, or NULL. */
static const char *prefix_of(struct finder *f, const char *file)
{
	const char *folder = parent_of(f, file), *prefix = parent_of(f, folder);
	const char *const shelves[] = {"/opt", join(f, f->home, ".local/opt"),
				       join(f, f->home, ".local/lib")};

	if (ends_in(folder, "/bin") && has_any(f, prefix, marks))
		return is_personal(f, prefix) ? NULL : prefix;
	for (size_t i = 0; i < ARRAY_LEN(shelves); i++)
		if ((prefix = child_holding(f, shelves[i], file)) != NULL)
			return is_personal(f, prefix) ? NULL : prefix;
	return NULL;
}

static void need(struct finder *f, const char *file)
{
	static const char *const parts[] = {"bin", "lib", "lib64", "libexec",
					    "pyvenv.cfg"};
	const char *package = node_package_of(f, file);

	/* On a template, the rest of /usr would lack its libraries. */
	if (is_below_any(file, system_folders) &&
	    (f->has_system || package == NULL))
		return;

	const char *root = package != NULL ? package : prefix_of(f, file);

	if (root != NULL && !has_any(f, root, logins)) {
		add_root(f, root);
		return;
	}
	for (size_t i = 0; root != NULL && i < ARRAY_LEN(parts); i++)
		if (has(f, root, parts[i]))
			add_root(f, join(f, root, parts[i]));
	add_root(f, file);
}

/* Where a link leads, with that name's own link left as it is; or NULL. */
static const char *follow(struct finder *f, const char *link)
{
	char to[PATH_MAX] = "", folder[PATH_MAX];

	if (readlink(link, to, sizeof(to) - 1) < 0)
		return NULL;

	const char *next = join(f, to[0] == '/' ? "/" : parent_of(f, link),
				to + (to[0] == '/'));

	if (path_normalise(next, folder))
		return join(f, folder, "");
	if (realpath(parent_of(f, next), folder) == NULL)
		return NULL;
	return join(f, folder, strrchr(next, '/') + 1);
}

/* For a file that has to work under this very name. */
static void need_chain(struct finder *f, const char *file)
{
	for (int i = 0; file != NULL && i < LINKS_MAX; i++) {
		need(f, file);
		file = follow(f, file);
	}
}

/* Links are passed over, but a virtual environment knows itself by them. */
static const char *entry_of(struct finder *f, const char *file)
{
	for (int i = 0; i < LINKS_MAX; i++) {
		const char *next = follow(f, file);

		if (next == NULL || has(f, parent_of(f, file), "../pyvenv.cfg"))
			break;
		file = next;
	}
	return file;
}

static const char *next_word(struct finder *f, struct slice *line)
{
	*line = slice_trim(*line);
	return arena_str(&f->in->arena, slice_cut(line, ' '));
}

/* `found` is the name by which the search came upon the entry. */
static void need_interpreter(struct finder *f, const char *found)
{
	AUTO(closep) int fd = open(f->in->entry, O_RDONLY | O_CLOEXEC);
	char head[SHEBANG_MAX];
	ssize_t len = fd >= 0 ? read(fd, head, sizeof(head)) : 0;
	struct slice rest = slice_of(head, (size_t)MAX(len, 0));
	struct slice line = slice_skip(slice_cut(&rest, '\n'), strlen("#!"));

	if (len < 2 || memcmp(head, "#!", 2) != 0)
		return;

	const char *name = next_word(f, &line), *file = NULL;
	bool on_path = ends_in(name, "/env");

	while (line.len > 0 && (ends_in(name, "/env") || name[0] == '-'))
		name = next_word(f, &line);
	/* nvm keeps each node beside what was installed with it. */
	if (on_path)
		file = look_at(f, join(f, parent_of(f, found), name));
	if (file == NULL && (file = search(f, name)) == NULL)
		return;
	need_chain(f, file);
	if (on_path && !is_below_any(file, system_folders))
		f->in->path = parent_of(f, file);

	const char *base = join(f, f->home, ".local");

	/* pip install --user */
	if (strstr(name, "python") != NULL && has(f, base, "lib") &&
	    path_below(f->in->entry, join(f, base, "bin")) != NULL) {
		add_root(f, join(f, base, "lib"));
		f->in->python_base = base;
	}
}

bool install_find(const struct spec *spec, const char *command,
		  const struct strings *avoided, struct install *out)
{
	const char *template = spec->settings.template, *home = getenv("HOME");
	const char *runtime = spec->settings.runtime;
	struct finder f = {out, avoided,
			   template == NULL ||
				   strcmp(template, TEMPLATE_HOST) == 0};

	/* A microVM has no mounts. */
	if (runtime != NULL && strcmp(runtime, "auto") != 0 &&
	    strcmp(runtime, "namespace") != 0)
		return false;
	if (home == NULL || !path_normalise(home, f.home))
		memcpy(f.home, "/", sizeof("/"));

	const char *found = search(&f, command);

	if (found == NULL)
		return false;
	out->entry = entry_of(&f, found);
	need_chain(&f, out->entry);
	if (out->roots.n == 0 && !f.has_system)
		return false;
	need_interpreter(&f, found);
	return out->roots.n > 0;
}

void install_fini(struct install *in)
{
	arena_fini(&in->arena);
}

static bool shows(const struct runtime_mount *m, const char *path)
{
	char real[PATH_MAX];

	return path_below(path, m->target) != NULL &&
	       realpath(m->target, real) != NULL &&
	       strcmp(real, m->source) == 0;
}

struct strings install_lacks(struct install *in, const struct spec *spec)
{
	struct strings lacking = {0};

	for (size_t i = 0; i < in->roots.n; i++) {
		const char *root = in->roots.items[i];
		char real[PATH_MAX];
		size_t m = 0;

		while (m < spec->nmounts && !shows(&spec->mounts[m], root))
			m++;
		if (m < spec->nmounts || realpath(root, real) == NULL)
			continue;

		AUTO(freep) char *both = xasprintf("%s:%s", real, root);

		strings_add(&lacking, &in->arena,
			    slice_str(strcmp(real, root) == 0 ? root : both));
	}
	return lacking;
}

char *install_advise(const struct spec *spec, const char *cause)
{
	AUTO(install_fini) struct install in = {0};
	AUTO(buf_fini) struct buf text = buf_new(ADVICE_MAX);
	struct strings lacking = {0};

	if (install_find(spec, spec->argv.items[0], &(struct strings){0}, &in))
		lacking = install_lacks(&in, spec);
	buf_str(&text, cause);
	if (lacking.n > 0)
		buf_str(&text, "; this machine has it, so add");
	for (size_t i = 0; i < lacking.n; i++) {
		buf_str(&text, " --mount ");
		text_shell(&text, slice_str(lacking.items[i]));
	}
	return text.bad ? xstrdup(cause) : slice_dup(buf_slice(&text));
}
