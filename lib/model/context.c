/* The context's log. */
#include "model/context.h"

#include "sys/callback.h"

void context_log(const struct b4ns_context *context, enum b4ns_log_level level, const char *format,
		 ...)
{
	WITH_LOCK((pthread_mutex_t *)&context->log_lock);
	g_autofree char *message = NULL;
	va_list arguments;

	if (!context_logs(context, level))
		return;
	va_start(arguments, format);
	message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	CALL_BACK(context->log(level, message, context->log_data));
}
