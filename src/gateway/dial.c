#include "gateway/dial.h"

#include "base/cidr.h"
#include "base/mem.h"
#include "wire/gateway.h"

TAILQ_HEAD(dials, dial);

struct dialler {
	struct channel *keeper;
	struct journal *journal;
	struct dials queued, asked;
	size_t unanswered; /* counts cancelled dials too */
	uint32_t last_id;
};

struct dialler *dialler_new(struct channel *keeper, struct journal *journal)
{
	struct dialler *dl = NEW(struct dialler);

	dl->keeper = keeper;
	dl->journal = journal;
	TAILQ_INIT(&dl->queued);
	TAILQ_INIT(&dl->asked);
	return dl;
}

void dialler_free(struct dialler *dl)
{
	REQUIRE(TAILQ_EMPTY(&dl->queued) && TAILQ_EMPTY(&dl->asked));
	free(dl);
}

static void ask(struct dialler *dl)
{
	while (dl->unanswered < GATEWAY_DIALS_MAX &&
	       !TAILQ_EMPTY(&dl->queued)) {
		struct dial *d = TAILQ_FIRST(&dl->queued);
		uint8_t room[16 + HOST_NAME_LEN];
		struct buf body = buf_over(room, sizeof(room));

		TAILQ_REMOVE(&dl->queued, d, link);
		TAILQ_INSERT_TAIL(&dl->asked, d, link);
		dl->unanswered++;
		dl->last_id = dl->last_id % UINT32_MAX + 1;
		d->id = dl->last_id;
		buf_be32(&body, d->id);
		buf_be16(&body, d->to->port);
		buf_str8(&body, slice_str(d->to->host.text));
		/* So that the log has a lookup before its dial. */
		journal_flush(dl->journal);
		channel_send(dl->keeper, GATEWAY_DIAL, buf_slice(&body));
	}
}

void dial_start(struct dial *d, struct dialler *dl, const struct endpoint *to,
		void (*on_done)(struct dial *d, int fd,
				const struct refusal *why))
{
	REQUIRE(d->dialler == NULL);
	*d = (struct dial){.dialler = dl, .to = to, .on_done = on_done};
	TAILQ_INSERT_TAIL(&dl->queued, d, link);
	ask(dl);
}

void dial_cancel(struct dial *d)
{
	struct dialler *dl = TAKE(d->dialler);

	if (dl != NULL)
		TAILQ_REMOVE(d->id != 0 ? &dl->asked : &dl->queued, d, link);
}

/* NULL if the dial has been cancelled. */
static struct dial *take_answered(struct dialler *dl, uint32_t id)
{
	struct dial *d = TAILQ_FIRST(&dl->asked);

	while (d != NULL && d->id != id)
		d = TAILQ_NEXT(d, link);
	if (d != NULL)
		dial_cancel(d);
	dl->unanswered -= dl->unanswered > 0;
	ask(dl);
	return d;
}

int dialler_on_dialled(struct dialler *dl, struct frame *f, struct err *e)
{
	uint32_t id = rd_be32(&f->body);
	struct peer peer = {.known = rd_more(&f->body),
			    .tls_waived = f->type == KEEPER_DIALLED_WAIVED};
	struct slice addr =
		rd_take(&f->body, peer.known ? sizeof(peer.addr.bytes) : 0);

	if (frame_done(f, e) < 0)
		return -1;
	if (peer.known)
		memcpy(peer.addr.bytes, addr.ptr, addr.len);

	struct dial *d = take_answered(dl, id);

	if (d != NULL) {
		d->peer = peer;
		d->on_done(d, TAKE_FD(f->fd), NULL);
	}
	return 0;
}

static uint16_t status_of(uint8_t code)
{
	if (code == ERR_DENIED)
		return 403;
	return code == ERR_TIMEOUT ? 504 : 502;
}

int dialler_on_failed(struct dialler *dl, struct frame *f, struct err *e)
{
	uint32_t id = rd_be32(&f->body);
	uint8_t code = rd_u8(&f->body);
	struct slice reason = rd_str16(&f->body);
	struct slice remedy = rd_str16(&f->body);
	struct refusal why;

	if (frame_done(f, e) < 0)
		return -1;
	refusal_fill(&why, status_of(code), "%.*s", SLICE_FMT(reason));
	refusal_advise(&why, "%.*s", SLICE_FMT(remedy));

	struct dial *d = take_answered(dl, id);

	if (d != NULL)
		d->on_done(d, -1, &why);
	return 0;
}

bool dial_is_denied(const struct dial *d, const struct policy *p,
		    struct refusal *why)
{
	if (!d->peer.known)
		return false;

	const char *rule = policy_denies_addr(p, &d->peer.addr, d->to->port);
	struct addr inner;

	if (rule == NULL && addr_inner_v4(&d->peer.addr, &inner))
		rule = policy_denies_addr(p, &inner, d->to->port);
	if (rule == NULL)
		return false;
	refusal_fill(why, 403, "the policy denies the address of this host");
	why->rule = rule;
	return true;
}
