/* As much of HTTP/1.1 as the API needs: one request for each connection, of a stated length. */
#include "http.h"

#include <string.h>

#include "common/cli.h"

enum { LARGEST_HEAD = 16 * 1024, LARGEST_BODY = 4 * 1024 * 1024 };

#define TOKEN G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "!#$%&'*+-.^_`|~"

void http_request_clear(struct http_request *request)
{
	g_clear_pointer(&request->method, g_free);
	g_clear_pointer(&request->path, g_free);
}

static int refuse(int status, const char *cause, const char **problem)
{
	*problem = cause;
	return status;
}

static int read_first_line(struct http_request *request, const char *line, const char **problem)
{
	g_auto(GStrv) words = g_strsplit(line, " ", 4);

	if (g_strv_length(words) != 3 || !*words[0] || words[0][strspn(words[0], TOKEN)] ||
	    *words[1] != '/' || !g_str_has_prefix(words[2], "HTTP/"))
		return refuse(400, "the first line is not METHOD /PATH HTTP/1.1", problem);
	if (!g_str_equal(words[2], "HTTP/1.1") && !g_str_equal(words[2], "HTTP/1.0"))
		return refuse(400, "only HTTP/1.1 and HTTP/1.0 are spoken here", problem);
	http_request_clear(request);
	request->method = g_strdup(words[0]);
	request->path = g_strndup(words[1], strcspn(words[1], "?"));
	return 0;
}

static int read_header(struct http_request *request, char *line, bool *has_length,
		       const char **problem)
{
	char *value = line + strspn(line, TOKEN);
	guint64 length;

	if (value == line || *value != ':')
		return refuse(400, "a header is not NAME: VALUE", problem);
	*value++ = '\0';
	g_strstrip(value);
	if (g_ascii_strcasecmp(line, "Transfer-Encoding") == 0)
		return refuse(411, "send Content-Length in place of Transfer-Encoding", problem);
	if (g_ascii_strcasecmp(line, "Expect") == 0)
		request->wants_continue = g_ascii_strcasecmp(value, "100-continue") == 0;
	if (g_ascii_strcasecmp(line, "Content-Length") != 0)
		return 0;
	if (*has_length || !*value || value[strspn(value, G_CSET_DIGITS)])
		return refuse(400, "Content-Length must be one number", problem);
	if (!g_ascii_string_to_unsigned(value, 10, 0, LARGEST_BODY, &length, NULL))
		return refuse(413, "the body is larger than 4 MiB", problem);
	request->body_length = (size_t)length;
	*has_length = true;
	return 0;
}

/* Each whole line is judged as it comes, so that a client which speaks something else is told. */
static int scan_head(struct http_request *request, const char *text, size_t length,
		     const char **problem)
{
	const char *end = text + MIN(length, LARGEST_HEAD), *next;
	bool has_length = false;

	for (const char *at = text; (next = memchr(at, '\n', (size_t)(end - at))); at = next + 1) {
		size_t size = (size_t)(next - at) - (next > at && next[-1] == '\r');
		g_autofree char *line = g_strndup(at, size);
		int status;

		if (strcspn(line, "\r") != size)
			return refuse(400, "the head has a NUL byte or a stray CR", problem);
		if (!size && at != text) {
			request->body_start = (size_t)(next + 1 - text);
			return 0;
		}
		status = at == text ? read_first_line(request, line, problem) :
				      read_header(request, line, &has_length, problem);
		if (status)
			return status;
	}
	return length < LARGEST_HEAD ? 0 : refuse(431, "the head is larger than 16 KiB", problem);
}

int http_scan(struct http_request *request, const char *text, size_t length, const char **problem)
{
	int status = request->body_start ? 0 : scan_head(request, text, length, problem);

	if (status || !request->body_start)
		return status;
	return length - request->body_start >= request->body_length ? 200 : 0;
}

static const char *name_status(int status)
{
	static const struct {
		int status;
		const char *name;
	} names[] = {
		{ 200, "OK" },
		{ 201, "Created" },
		{ 404, "Not Found" },
		{ 405, "Method Not Allowed" },
		{ 408, "Request Timeout" },
		{ 409, "Conflict" },
		{ 411, "Length Required" },
		{ 413, "Content Too Large" },
		{ 431, "Request Header Fields Too Large" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (names[i].status == status)
			return names[i].name;
	return "Bad Request";
}

GString *http_begin_response(int status, const char *type)
{
	GString *response = g_string_new(NULL);

	g_string_printf(response, "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nConnection: close\r\n",
			status, name_status(status), type);
	return response;
}

GString *http_respond_as(int status, const char *type, const char *text)
{
	GString *response = http_begin_response(status, type);

	g_string_append_printf(response, "Content-Length: %zu\r\n\r\n%s\n", strlen(text) + 1, text);
	return response;
}

GString *http_respond(int status, const char *json)
{
	return http_respond_as(status, "application/json", json);
}

GString *http_respond_with(int status, JsonNode *answer)
{
	g_autofree char *text = json_to_string(answer, FALSE);
	g_autofree char *escaped = cli_escape_controls(text, "\\u%04x");

	return http_respond(status, escaped);
}

GString *http_refuse(int status, const char *message)
{
	g_autoptr(JsonObject) object = json_object_new();
	g_autoptr(JsonNode) answer = json_node_init_object(json_node_alloc(), object);

	json_object_set_string_member(object, "message", message);
	return http_respond_with(status, answer);
}
