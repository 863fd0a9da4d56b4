/* A verdict's accessors, for the policy callback and for the library alike. */
#include "model/verdict.h"

#include "policy/rewrite.h"
#include "sys/fd.h"

struct address verdict_as_meant(const struct address *dialled)
{
	struct address meant = *dialled;

	if (ip_is_any(&meant.ip))
		meant.ip = ip_loopback(ip_family(&meant.ip));
	return meant;
}

void verdict_clear(struct b4ns_verdict *verdict)
{
	fd_clear(&verdict->supplied);
	g_clear_pointer(&verdict->rewrite, rewrite_unref);
}

void b4ns_verdict_free(struct b4ns_verdict *verdict)
{
	if (verdict)
		verdict_clear(verdict);
	g_free(verdict);
}

enum b4ns_action b4ns_verdict_get_action(const struct b4ns_verdict *verdict)
{
	return verdict->action;
}

enum b4ns_reason b4ns_verdict_get_reason(const struct b4ns_verdict *verdict)
{
	return verdict->reason;
}

socklen_t b4ns_verdict_get_destination(const struct b4ns_verdict *verdict,
				       struct sockaddr_storage *address)
{
	return address_export(&verdict->destination, address);
}

socklen_t b4ns_verdict_get_target(const struct b4ns_verdict *verdict,
				  struct sockaddr_storage *address)
{
	return address_export(&verdict->target, address);
}

void verdict_overrule(struct b4ns_verdict *verdict, enum b4ns_action action)
{
	verdict_clear(verdict);
	verdict->action = action;
	verdict->denial = NULL;
	verdict->reason = action == B4NS_ACTION_KEEP ? B4NS_REASON_IGNORED : B4NS_REASON_NONE;
	verdict->ordinary = verdict->target = verdict->destination;
	verdict->inside = verdict->sibling = false;
	verdict->exclusive = action == B4NS_ACTION_SUPPLY;
}

void b4ns_verdict_keep(struct b4ns_verdict *verdict)
{
	verdict_overrule(verdict, B4NS_ACTION_KEEP);
}

void b4ns_verdict_refuse(struct b4ns_verdict *verdict, int error)
{
	enum { LARGEST_ERRNO = 511 }; /* the kernel's own restart codes follow */

	verdict_overrule(verdict, B4NS_ACTION_REFUSE);
	verdict->error = error > 0 && error <= LARGEST_ERRNO ? error : EACCES;
}

void b4ns_verdict_supply(struct b4ns_verdict *verdict, int fd)
{
	verdict_overrule(verdict, B4NS_ACTION_SUPPLY);
	verdict->supplied = fd;
}
