/*
 * A container is strict where the seal is not enough: under rules that the kernel does not keep for
 * its own sockets, and where the kernel has no seal. That is decided before it gets a socket that
 * needs it, since a call that we have let continue can reach the kernel at any later time.
 */
#include "sockets/strict.h"

#include "enforce/enforce.h"
#include "model/config.h"
#include "sockets/seal.h"

bool container_uses_host_listeners(const struct b4ns_container *container)
{
	return container->state->nerdctl || container->state->has_pinned ||
	       config_choice(container->config, CHOICE_HOST_LISTENERS);
}

static bool may_get_host_listener(const struct b4ns_container *container)
{
	return container_uses_host_listeners(container) && config_has_tcp_port(container->config);
}

bool container_needs_us_to_refuse(const struct b4ns_container *container)
{
	return config_policy(container->config).decide ||
	       (enforce_has_rules(container) &&
		(!enforce_is_in_kernel(container) || container->state->may_change_network));
}

bool container_is_strict(const struct b4ns_container *container)
{
	const struct b4ns_config *config = container->config;
	struct seal *seal = container->context->seal;
	int strict = config_choice(config, CHOICE_STRICT);

	if (strict != B4NS_STRICT_AUTO)
		return strict == B4NS_STRICT_ALWAYS;
	if (container->state->has_unsealed || container_needs_us_to_refuse(container))
		return true;
	if (seal_covers_listeners(seal) ||
	    !(container->state->has_switched || config_choice(config, CHOICE_SWITCHING)))
		return false;
	return !seal_covers_connections(seal) || may_get_host_listener(container);
}

bool container_is_strict_for_sends(const struct b4ns_container *container)
{
	const struct seal *seal = container->context->seal;

	if (container_is_strict(container))
		return true;
	if (config_choice(container->config, CHOICE_STRICT) == B4NS_STRICT_NEVER)
		return false;
	return seal_filters_connections(seal) ||
	       (seal_filters_listeners(seal) &&
		(container->state->has_listened || may_get_host_listener(container)));
}
