/* Turns a hand-over into a container with its own settings, or into an exec of a known one. */
#include "admit.h"

#include <errno.h>

#include "common/cli.h"

/* An id is unique only within one runtime's root, so a process must agree, where one is named. */
static struct b4ns_container *find(struct b4ns_context *context, const struct oci_message *message)
{
	struct b4ns_container *container, *newest = NULL;

	for (size_t i = 0; (container = b4ns_context_get_container(context, i)); i++)
		if (g_str_equal(b4ns_container_get_name(container), message->id) &&
		    (!message->pid || b4ns_container_has_process(container, message->pid)))
			newest = container;
	return newest;
}

/* Returns whether the container's wishes are clear. */
static bool apply(struct b4ns_config *config, const char *id, const struct setting *setting)
{
	const char *source = setting->from_metadata ? "listenerMetadata" : "annotation";
	int result;

	/* An engine may copy annotations from the image, which must not lower its own guard. */
	if (!setting->from_metadata && g_str_equal(setting->key, "strict") &&
	    g_ascii_strcasecmp(setting->value, "always") != 0) {
		cli_say(B4NS_LOG_WARNING,
			"%.64s: annotation strict=%s is ignored: it can only be 'always'; "
			"use listenerMetadata",
			id, setting->value);
		return true;
	}
	result = b4ns_config_set(config, setting->key, setting->value);
	if (result < 0)
		cli_say(B4NS_LOG_ERROR, "%.64s: %s: %s%s", id, source,
			b4ns_config_get_error(config),
			result == -EINVAL ? "; the container runs unswitched" : "");
	return result != -EINVAL;
}

/* Refusing the container would leave it with ENOSYS for every connect, so it runs regardless. */
static struct b4ns_config *configure(struct b4ns_context *context, struct b4ns_config *base,
				     const struct oci_message *message)
{
	struct b4ns_config *config = b4ns_config_new(context, base);
	bool clear = !message->bad_metadata;

	if (!clear)
		cli_say(B4NS_LOG_ERROR, "%.64s: %s; the container runs unswitched", message->id,
			message->bad_metadata);
	for (guint i = 0; i < message->settings->len; i++)
		clear &= apply(config, message->id,
			       &g_array_index(message->settings, struct setting, i));
	if (!clear)
		b4ns_config_set_switching(config, false);
	return config;
}

int admit(struct b4ns_context *context, struct b4ns_config *base, const struct oci_message *message,
	  int notify_fd)
{
	struct b4ns_container *container;
	struct b4ns_config *config;
	int result;

	/* A container that has just ended may have had this id, and these ports. */
	b4ns_context_dispatch(context);
	container = find(context, message);
	if (container)
		return b4ns_container_add_notify_fd(container, notify_fd);

	config = configure(context, base, message);
	result = b4ns_container_attach(context, config, notify_fd, message->pid, 0, &container);
	b4ns_config_unref(config);
	if (result < 0)
		return result;
	b4ns_container_set_name(container, message->id);
	b4ns_container_unref(container);
	cli_say(B4NS_LOG_INFO, "%.64s: attached", message->id);
	return 0;
}
