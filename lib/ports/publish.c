/* Finds the way to a published port. */
#include "ports/publish.h"

#include "model/config.h"

bool publish_is_held(struct b4ns_container *container, const struct mapping *mapping)
{
	const GPtrArray *group = listeners_refresh(container, mapping->container_port);

	for (guint i = 0; group && i < group->len; i++) {
		const struct listener *listener = group->pdata[i];
		struct binding host;

		if (listener->switched && mapping_place(mapping, &listener->inside, &host) &&
		    binding_equal(&host, &listener->host))
			return true;
	}
	return false;
}

static bool any_switched(const GPtrArray *group)
{
	for (guint i = 0; group && i < group->len; i++)
		if (((const struct listener *)group->pdata[i])->switched)
			return true;
	return false;
}

const struct listener *publish_find_direct(const GPtrArray *group, const struct address *dialled)
{
	const struct listener *found = NULL;

	for (guint i = 0; group && i < group->len; i++) {
		const struct listener *listener = group->pdata[i];

		if (listener->inside.udp || !listener->listening ||
		    !binding_takes(&listener->inside, dialled))
			continue;
		/* Then the kernel must choose among them, and the inner listener will do. */
		if (!publish_is_direct(listener))
			return NULL;
		found = listener;
	}
	return found;
}

bool publish_redirect(struct b4ns_container *container, const struct address *dialled,
		      struct address *target)
{
	const struct listener *found;

	if (!any_switched(listeners_on(container, dialled->port)))
		return false;
	found = publish_find_direct(listeners_refresh(container, dialled->port), dialled);
	return found && publish_reach(found, ip_family(&dialled->ip), target);
}
