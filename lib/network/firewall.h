#pragma once

#include "network/evaluate.h"
#include "network/legacy.h"
#include "sys/loop.h"

enum { NFTABLES, IPSEC, FIREWALL_PROTOCOLS };

/* Descriptors that must be opened inside the namespace; negative errnos if they cannot be. */
struct firewall_fds {
	int queries[FIREWALL_PROTOCOLS], events[FIREWALL_PROTOCOLS];
	struct legacy legacy;
};

struct firewall;

/* A helper_fn that fills a struct firewall_fds. */
int firewall_open(void *data);
/* Takes the descriptors in fds, and borrows the namespace's. Any function below may call changed.
 */
struct firewall *firewall_new(struct loop *loop, struct legacy_looks *looks, int namespace,
			      const struct firewall_fds *fds, timer_fn changed, void *data);
void firewall_free(struct firewall *firewall);

/* Takes in the changes that the loop has yet to report. */
void firewall_read_events(struct firewall *firewall);
/* Checks for legacy iptables, which gives no event. Without now, that is done at most every 50 ms.
 */
void firewall_poll_legacy(struct firewall *firewall, bool now);
/* Whether there is any rule or IPsec policy at all. True as well if we cannot tell. */
bool firewall_has_rules(struct firewall *firewall);
/* As ipsec_covers(). */
enum truth firewall_has_ipsec(struct firewall *firewall, const struct tuple *flow);
/* As evaluate_flow(). Rules that we cannot read give MAY_ALTER. */
unsigned int firewall_evaluate(struct firewall *firewall, const struct path *path,
			       enum question question);
/* As conntrack_translate(). */
void firewall_translate(const struct firewall *firewall, struct tuple *flow);
