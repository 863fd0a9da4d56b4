/* An API request: the same verdict whole and in pieces, and any cause can be sent back as JSON. */
#include "common/http.h"
#include "fuzz.h"
#include "json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *text = (const char *)data, *problem = NULL;
	struct http_request whole = { 0 }, pieces = { 0 };
	int status = http_scan(&whole, text, size, &problem), again = 0;
	g_autofree char *cause = g_strndup(text, size);
	g_autoptr(GString) refusal = http_refuse(400, cause ? cause : "");
	const char *json = strstr(refusal->str, "\r\n\r\n");
	g_autoptr(JsonObject) parsed = json_read_object(json, strlen(json), NULL), body = NULL;

	g_autoptr(GError) error = NULL;

	g_assert_nonnull(parsed);
	g_assert_true((status >= 400) == (problem != NULL));
	for (size_t length = 0; length < size && !again;) {
		length = MIN(size, length + 1 + length / 16);
		again = http_scan(&pieces, text, length, &problem);
	}
	g_assert_cmpint(again, ==, status);
	if (status == 200) {
		g_assert_cmpstr(whole.path, ==, pieces.path);
		g_assert_cmpuint(whole.body_length, ==, pieces.body_length);
		g_assert_cmpuint(whole.body_start + whole.body_length, <=, size);
		body = json_read_object(text + whole.body_start, whole.body_length, &error);
		g_assert_true(!body != !error);
	}
	http_request_clear(&whole);
	http_request_clear(&pieces);
	return 0;
}
