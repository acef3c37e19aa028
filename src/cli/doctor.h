/* The checks of `airlock doctor`. Each adds what it found, and any remedy. */
#pragma once

#include "sandbox/settings.h"

enum verdict {
	VERDICT_OK,
	VERDICT_LIMITED, /* sandboxes run, but something is not to be had */
	VERDICT_FAILED,
};

/* Templates and microVMs: the host template runs without any of these. */
enum verdict check_subids(struct settings *s, struct buf *detail);
enum verdict check_templates(struct settings *s, struct buf *detail);
enum verdict check_guest_kernel(struct settings *s, struct buf *detail);
enum verdict check_formatter(struct settings *s, struct buf *detail);
enum verdict check_tun(struct settings *s, struct buf *detail);
enum verdict check_kvm(struct settings *s, struct buf *detail);
/* These two always boot a guest; the third goes by what is remembered. */
enum verdict check_qemu(struct settings *s, struct buf *detail);
enum verdict check_firecracker(struct settings *s, struct buf *detail);
enum verdict check_auto(struct settings *s, struct buf *detail);
