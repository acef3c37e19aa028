#include "audit/secret_use.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "wire/vault.h"

#define FOLDER "used-1"

struct place {
	char folder[sizeof(FOLDER "/") + VAULT_NAME_LEN];
	char file[sizeof(FOLDER "//") + (size_t)2 * VAULT_NAME_LEN];
};

static bool find(const char *tenant, struct slice reference, struct place *out)
{
	char owner[VAULT_NAME_LEN + 1], name[VAULT_NAME_LEN + 1];
	struct err ignored;

	if (vault_name_parse(slice_str(tenant), "tenant", owner, &ignored) < 0)
		return false;
	if (!vault_uuid_parse(reference, name) &&
	    vault_name_parse(reference, "secret", name, &ignored) < 0)
		return false;
	snprintf(out->folder, sizeof(out->folder), FOLDER "/%s", owner);
	snprintf(out->file, sizeof(out->file), FOLDER "/%s/%s", owner, name);
	return true;
}

void secret_use_note(int home, const char *tenant, struct slice reference)
{
	struct place p;

	if (!find(tenant, reference, &p) ||
	    utimensat(home, p.file, NULL, AT_SYMLINK_NOFOLLOW) == 0)
		return;
	mkdirat(home, FOLDER, 0700);
	mkdirat(home, p.folder, 0700);
	mknodat(home, p.file, S_IFREG | 0600, 0);
}

void secret_use_forget(const char *home_path, const char *tenant,
		       const char *reference)
{
	AUTO(closep) int home = open(home_path, O_PATH | O_CLOEXEC);
	struct place p;

	if (home >= 0 && find(tenant, slice_str(reference), &p))
		unlinkat(home, p.file, 0);
}

int64_t secret_use_last(int home, const char *tenant, struct slice reference)
{
	struct place p;
	struct stat st;

	if (!find(tenant, reference, &p) ||
	    fstatat(home, p.file, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	return (int64_t)st.st_mtim.tv_sec * 1000 + st.st_mtim.tv_nsec / 1000000;
}
