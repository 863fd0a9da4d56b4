/* What every layer may do with a container. */
#include "model/container.h"

#include "sys/callback.h"
#include "sys/loop.h"

void container_end(struct b4ns_container *container)
{
	container->has_ended = true;
	loop_wake(container->context->loop);
}

void container_log(const struct b4ns_container *container, enum b4ns_log_level level,
		   const char *format, ...)
{
	enum { LOGGED_NAME = 64 }; /* characters */
	struct b4ns_context *context = container->context;
	g_autofree char *message = NULL, *name = NULL, *line = NULL;
	auto_unlock lock = NULL;
	va_list arguments;

	if (!context_logs(context, level))
		return;
	va_start(arguments, format);
	message = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	lock = mutex_take(&context->log_lock);
	name = g_utf8_make_valid(container->state->name, -1);
	if (g_utf8_strlen(name, -1) > LOGGED_NAME)
		*g_utf8_offset_to_pointer(name, LOGGED_NAME) = '\0';
	line = g_strconcat(name, ": ", message, NULL);
	if (context->container_log)
		CALL_BACK(context->container_log((struct b4ns_container *)container, level, line,
						 context->container_log_data));
	else
		context_log(context, level, "%s", line);
}
