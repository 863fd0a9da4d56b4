/* A runtime's message, whole and a byte at a time. */
#include "fuzz.h"
#include "json.h"
#include "oci.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *text = (const char *)data, *problem = NULL;
	g_autoptr(GError) error = NULL;
	g_autoptr(oci_message_t) message = oci_message_parse(text, size, &error);
	struct json_frame frame = { 0 };

	g_assert_true(!message != !error);
	for (size_t length = 1; length <= size && !problem; length++)
		problem = json_frame_scan(&frame, text, length);
	g_assert_true(!message || (frame.complete && *message->id && message->pid >= 0));
	return 0;
}
