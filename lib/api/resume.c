/* Picks up the containers that an earlier supervisor left in the store. */
#include <errno.h>
#include <string.h>

#include "api/life.h"
#include "calls/accept.h"
#include "model/config.h"
#include "network/network.h"
#include "notify/channel.h"
#include "ports/listener.h"
#include "ports/relay.h"
#include "switch/describe.h"
#include "sys/rescue.h"
#include "sys/store.h"

static void restore_settings(struct b4ns_container *container)
{
	g_autofree char *text = state_read_settings(container->state_fd);
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

	for (GStrv line = lines; *line; line++) {
		char *value = strchr(*line, '=');

		if (!value)
			continue;
		*value++ = '\0';
		if (b4ns_config_set(container->config, *line, value) < 0)
			container_log(container, B4NS_LOG_ERROR, "%s",
				      b4ns_config_get_error(container->config));
	}
}

static bool resume_container(struct b4ns_context *context, struct b4ns_config *base,
			     const char *key, GArray *rescued)
{
	struct b4ns_config *config = b4ns_config_new(context, base);
	struct b4ns_container *container = life_begin(context, config, key);
	int error = errno;

	b4ns_config_unref(config);
	if (!container) {
		context_log(
			context, B4NS_LOG_ERROR, "cannot resume a container: %s",
			error == EPROTO ?
				"its state is from a newer release, or from a build with another layout" :
				g_strerror(error));
		return false;
	}
	restore_settings(container);
	/* A callback, or the rules of a config between its own and the base, cannot be stored. */
	container->lacks_rules = container->state->refusing_layers > 0;
	life_attach(container);
	life_config_changed(container, container->config, NULL);
	network_resume(container->network);
	listeners_resume(container);
	relays_resume(container, rescued);
	if (!channels_resume(container)) {
		b4ns_container_detach(container);
		return false;
	}
	connections_resume(container);
	accept_resume(container, rescued);
	/* Its calls are answered from the next dispatch on, by when the embedder has given it
	 * those. */
	loop_wake(container->loop);
	container_log(container, B4NS_LOG_INFO, "resumed");
	return true;
}

int b4ns_context_resume(struct b4ns_context *context, struct b4ns_config *config)
{
	g_autoptr(GPtrArray) keys = store_list(context->store, "state.");
	/* First, since the last supervisor's descriptors are open until this is done. */
	g_autoptr(GArray) rescued = rescue_collect(context->rescue);
	int count = 0;

	for (guint i = 0; i < keys->len; i++)
		count += resume_container(context, config, keys->pdata[i], rescued);
	/* Only now is it known who holds each port. */
	for (guint i = 0; i < context->containers->len; i++)
		listeners_reconcile(context->containers->pdata[i]);
	store_drop_untaken(context->store);
	return count;
}
