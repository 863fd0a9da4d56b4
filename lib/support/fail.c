/* The programs' errors. */
#include "fail.h"

bool fail_with(GError **error, int code, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_propagate_error(error, g_error_new_valist(g_quark_from_static_string("errno"), code,
						    format, arguments));
	va_end(arguments);
	return false;
}
