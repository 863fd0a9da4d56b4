/* Registers the optional features with the core. */
#include "model/extras.h"
#include "overlay/dial.h"
#include "overlay/serve.h"
#include "peers/directory.h"
#include "peers/peer.h"
#include "peers/probe.h"
#include "services/backend.h"
#include "services/redirect.h"
#include "standalone/standalone.h"
#include "udp/datagram.h"
#include "udp/proxy.h"

static void begin_context(struct b4ns_context *context)
{
	context->directory = directory_new(context->loop);
	context->overlay = overlay_new(context);
}

static void wake_context(struct b4ns_context *context)
{
	directory_tell_changes(context->directory);
}

static void end_context(struct b4ns_context *context)
{
	overlay_free(context->overlay);
	directory_free(context->directory);
}

static void begin_container(struct b4ns_container *container)
{
	container->probes = probes_new(container);
	container->dials = dials_new(container);
	container->standalone = standalone_new();
	container->pairings = pairings_new();
	container->proxies = proxies_new(container);
}

static void end_container(struct b4ns_container *container)
{
	directory_forget_container(container->context->directory, container);
	overlay_forget_container(container);
	FREE_PART(container->dials, dials_free);
	FREE_PART(container->proxies, proxies_free);
	FREE_PART(container->pairings, pairings_free);
	FREE_PART(container->standalone, standalone_free);
	FREE_PART(container->probes, probes_free);
}

static void advertise(struct b4ns_container *container, uint16_t port)
{
	peer_advertise(container, port);
	overlay_advertise(container, port);
}

static struct rewrite *find_service(struct b4ns_context *context, const struct address *address)
{
	return directory_get_service(context->directory, address);
}

const struct extras extras = {
	.begin_context = begin_context,
	.wake_context = wake_context,
	.end_context = end_context,
	.begin_container = begin_container,
	.end_container = end_container,
	.listeners_changed = advertise,
	.prepare_uplink = standalone_prepare,
	.is_resolver = standalone_is_resolver,
	.find_service = find_service,
	.aim_at_peer = peer_redirect,
	.dial_node = overlay_dial,
	.choose_backend = service_choose,
	.follow_redirect = redirect_follow,
	.takes_datagrams = datagram_is_ours,
	.connect_datagrams = datagram_connect,
	.send_datagram = datagram_send,
	.set_datagram_option = datagram_set_option,
};
