#include "inventory/format.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/stat.h>

#include "base/fd.h"

/* A star stands only at an end. This runs for every name in a workspace. */
static bool fits(struct slice name, const char *pattern)
{
	if (pattern[0] == '*')
		return slice_ends(name, slice_str(pattern + 1));
	if (name.len == 0 || name.ptr[0] != (uint8_t)pattern[0])
		return false;

	struct slice whole = slice_str(pattern);

	return slice_ends(whole, S("*"))
		       ? slice_starts(name, slice_head(whole, whole.len - 1))
		       : slice_eq(name, whole);
}

static enum format format_of_name(struct slice name)
{
	static const struct {
		enum format format;
		const char *patterns[16];
	} table[] = {
		{FORMAT_DOTENV,
		 {".env", ".env.*", ".env-*", ".env_*", "*.env", ".envrc",
		  ".flaskenv", ".dev.vars"}},
		{FORMAT_SETTINGS,
		 {".npmrc", ".yarnrc.yml", ".pypirc", ".mcp.json", ".my.cnf",
		  "credentials", "credentials.json", ".credentials.json",
		  "credentials.toml", "secrets.json", "secrets.toml",
		  "secrets.yaml", "secrets.yml", "*.tfvars"}},
		{FORMAT_NETRC, {".netrc", "_netrc"}},
		{FORMAT_PGPASS, {".pgpass"}},
		{FORMAT_TOKEN, {".vault-token", "master.key"}},
		{FORMAT_GIT, {".gitconfig", ".git-credentials"}},
		{FORMAT_CONFIG,
		 {".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv",
		  "service-account*"}},
		{FORMAT_PLAIN,
		 {"*.pem", "*.key", "id_rsa", "id_ecdsa", "id_ed25519"}},
	};

	for (size_t i = 0; i < ARRAY_LEN(table); i++)
		for (const char *const *p = table[i].patterns; *p != NULL; p++)
			if (fits(name, *p))
				return table[i].format;
	return FORMAT_NONE;
}

static bool is_sample(struct slice name)
{
	return slice_holds(name, S("example")) ||
	       slice_holds(name, S("sample")) ||
	       slice_holds(name, S("template")) || slice_ends(name, S(".dist"));
}

enum format format_of(const char *path)
{
	static const struct {
		const char *part;
		enum format format;
	} folders[] = {
		{"/.git/config", FORMAT_GIT},
		{"/.config/git/", FORMAT_GIT},
		{"/.ssh/", FORMAT_PLAIN},
		{"/.config/", FORMAT_CONFIG},
		{"/.aws/", FORMAT_CONFIG},
		{"/.docker/config.json", FORMAT_SETTINGS},
		{"/.kube/config", FORMAT_SETTINGS},
		{"/.codex/auth.json", FORMAT_SETTINGS},
	};
	struct slice name = slice_str(basename(path));
	enum format format = format_of_name(name);

	if (format != FORMAT_NONE)
		return is_sample(name) ? FORMAT_PLAIN : format;
	if (strstr(path, "/.") == NULL)
		return FORMAT_NONE;
	for (size_t i = 0; i < ARRAY_LEN(folders); i++)
		if (strstr(path, folders[i].part) != NULL)
			return folders[i].format;
	return FORMAT_NONE;
}

static int from_utf16(struct buf *text, struct err *e)
{
	AUTO(buf_fini) struct buf out = buf_new_wiped(text->cap);
	size_t left = buf_len(text), size = MIN(2 * left, out.cap), room = size;
	char *from = (char *)text->mem + text->start;
	char *to = (char *)buf_reserve(&out, size);
	iconv_t converter = iconv_open("UTF-8", "UTF-16");

	if ((intptr_t)converter == -1)
		return err_sys(e, "convert from UTF-16");

	size_t result = iconv(converter, &from, &left, &to, &room);

	iconv_close(converter);
	if (result == SIZE_MAX)
		return err_set(e, ERR_INVALID, "it is damaged UTF-16");
	buf_commit(&out, size - room);
	buf_clear(text);
	buf_put(text, buf_slice(&out));
	return 0;
}

int format_read(const char *path, struct buf *text, struct err *e)
{
	AUTO(closep)
	int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY |
				    O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return err_sys(e, "open");
	if (!S_ISREG(st.st_mode) || (uint64_t)st.st_size > text->cap)
		return err_set(e, ERR_LIMIT, "it is no file, or is too large");
	if (fd_read_all(fd, text, e) < 0)
		return -1;
	if ((slice_starts(buf_slice(text), S("\xff\xfe")) ||
	     slice_starts(buf_slice(text), S("\xfe\xff"))) &&
	    from_utf16(text, e) < 0)
		return -1;
	if (slice_has(buf_slice(text), '\0'))
		return err_set(e, ERR_INVALID, "it is not text");
	return 0;
}
