/* Requests to etcd, made by libcurl within the library's loop. */
#include "etcd/http.h"

#include <curl/curl.h>
#include <netinet/tcp.h>

enum { CONNECT_MS = 2500, MAX_COMPLAINT = 2048 };

struct http {
	const struct core *core;
	const struct etcd_settings *settings;
	CURLM *multi;
	struct timer *timer;
	GHashTable *links; /* by descriptor */
};

struct link {
	struct http *http;
	int fd;
	struct watch *watch;
};

struct request {
	struct http *http;
	CURL *easy;
	struct curl_slist *headers;
	const struct request_calls *calls;
	void *data;
	struct reader *reader;
	bool answered;
	char *problem;
	gint64 code;
	GString *complaint; /* the body of an HTTP error, which need not be JSON */
	char curl_error[CURL_ERROR_SIZE];
};

static long get_status(const struct request *request)
{
	long status = 0;

	curl_easy_getinfo(request->easy, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

static void set_problem(struct request *request, const char *problem)
{
	if (!request->problem && problem)
		request->problem = printable(problem, strlen(problem));
}

static const char *on_record(const struct record *record, void *data)
{
	const struct request *request = data;

	return request->calls->read.record(record, request->data);
}

static const char *on_answer(const struct answer *answer, void *data)
{
	struct request *request = data;

	set_problem(request, answer->error);
	request->code = answer->code;
	if (request->problem || get_status(request) != 200)
		return "it refuses";
	request->answered = true;
	return request->calls->read.answer ? request->calls->read.answer(answer, request->data) :
					     NULL;
}

static size_t on_bytes(char *bytes, G_GNUC_UNUSED size_t one, size_t length, void *data)
{
	struct request *request = data;

	if (get_status(request) == 200)
		set_problem(request, reader_feed(request->reader, bytes, length));
	else
		g_string_append_len(request->complaint, bytes, (gssize)length);
	return request->problem || request->complaint->len > MAX_COMPLAINT ? 0 : length;
}

static void explain_status(struct request *request, long status)
{
	static const struct reader_calls calls = { NULL, on_answer };
	struct reader *reader = reader_new(&calls, request);
	g_autofree char *plain =
		g_strdup_printf("HTTP status %ld: %s", status, request->complaint->str);

	reader_feed(reader, request->complaint->str, request->complaint->len);
	reader_free(reader);
	set_problem(request, plain);
}

static void end(struct request *request, CURLcode result)
{
	long status = get_status(request), error = 0;
	g_autofree char *problem = NULL;

	curl_easy_getinfo(request->easy, CURLINFO_OS_ERRNO, &error);
	if (status && status != 200)
		explain_status(request, status);
	else if (result == CURLE_COULDNT_CONNECT && error)
		set_problem(request, g_strerror((int)error));
	else if (result != CURLE_OK && result != CURLE_OPERATION_TIMEDOUT && *request->curl_error)
		set_problem(request, request->curl_error);
	else if (result != CURLE_OK)
		set_problem(request, curl_easy_strerror(result));
	else if (!request->answered)
		set_problem(request, "the answer is incomplete");
	problem = g_steal_pointer(&request->problem);
	request->calls->ended(request->code, problem, request->data);
}

static void act(struct http *http, int fd, int events)
{
	const CURLMsg *message;
	int count;

	curl_multi_socket_action(http->multi, fd, events, &count);
	while ((message = curl_multi_info_read(http->multi, &count))) {
		char *request = NULL;

		curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &request);
		if (message->msg == CURLMSG_DONE)
			end((void *)request, message->data.result);
	}
}

static void on_ready(void *data, uint32_t events)
{
	const struct link *link = data;

	act(link->http, link->fd,
	    (events & (EPOLLIN | EPOLLHUP | EPOLLERR) ? CURL_CSELECT_IN : 0) |
		    (events & EPOLLOUT ? CURL_CSELECT_OUT : 0));
}

static void on_time(void *data)
{
	act(data, CURL_SOCKET_TIMEOUT, 0);
}

static void link_free(void *data)
{
	struct link *link = data;

	link->http->core->watch_free(link->watch);
	g_free(link);
}

/* A descriptor that cannot be watched shows as a request that is not answered. */
static int set_watch(G_GNUC_UNUSED CURL *easy, curl_socket_t fd, int what, void *data,
		     G_GNUC_UNUSED void *unused)
{
	struct http *http = data;
	uint32_t events =
		(what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0);
	struct link *link;

	g_hash_table_remove(http->links, &fd);
	if (what == CURL_POLL_REMOVE || !events)
		return 0;
	link = g_new(struct link, 1);
	*link = (struct link){ http, fd,
			       http->core->watch_new(http->core->loop, WATCH_EVENTS, fd, events,
						     on_ready, link) };
	g_hash_table_insert(http->links, &link->fd, link);
	return 0;
}

static int set_timer(G_GNUC_UNUSED CURLM *multi, long milliseconds, void *data)
{
	struct http *http = data;

	if (milliseconds < 0)
		http->core->timer_cancel(&http->timer);
	else
		http->core->timer_start(http->core->loop, &http->timer,
					g_get_monotonic_time() + (gint64)milliseconds * 1000,
					on_time, http);
	return 0;
}

struct http *http_new(const struct core *core, const struct etcd_settings *settings)
{
	struct http *http;
	CURLM *multi = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? curl_multi_init() : NULL;

	if (!multi)
		return NULL;
	http = g_new(struct http, 1);
	*http = (struct http){ core, settings, multi, NULL,
			       g_hash_table_new_full(g_int_hash, g_int_equal, NULL, link_free) };
	curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, set_watch);
	curl_multi_setopt(multi, CURLMOPT_SOCKETDATA, http);
	curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timer);
	curl_multi_setopt(multi, CURLMOPT_TIMERDATA, http);
	curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, 2L); /* the watch, and all the rest */
	return http;
}

void http_free(struct http *http)
{
	curl_multi_cleanup(http->multi);
	curl_global_cleanup();
	g_hash_table_unref(http->links);
	http->core->timer_cancel(&http->timer);
	g_free(http);
}

/* A quiet watch and a dead one look alike, so the kernel must tell within 5 s. */
static curl_socket_t open_socket(G_GNUC_UNUSED void *data, G_GNUC_UNUSED curlsocktype purpose,
				 struct curl_sockaddr *address)
{
	static const int options[][3] = {
		{ SOL_SOCKET, SO_KEEPALIVE, 1 },
		{ IPPROTO_TCP, TCP_KEEPIDLE, 2 },
		{ IPPROTO_TCP, TCP_KEEPINTVL, 1 },
		{ IPPROTO_TCP, TCP_KEEPCNT, 3 },
	};
	int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);

	for (size_t i = 0; fd >= 0 && i < G_N_ELEMENTS(options); i++)
		setsockopt(fd, options[i][0], options[i][1], &options[i][2], sizeof(int));
	return fd;
}

static void set_tls(CURL *easy, char *const files[ETCD_FILE_COUNT])
{
	curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	curl_easy_setopt(easy, CURLOPT_SSLCERT, files[ETCD_CERT]);
	curl_easy_setopt(easy, CURLOPT_SSLKEY, files[ETCD_KEY]);
	curl_easy_setopt(easy, CURLOPT_KEYPASSWD, ""); /* or OpenSSL would ask the terminal */
	if (!files[ETCD_CACERT])
		return;
	curl_easy_setopt(easy, CURLOPT_CAINFO, files[ETCD_CACERT]);
	curl_easy_setopt(easy, CURLOPT_CAPATH, NULL); /* and not the system's as well */
}

static struct request *prepare(struct http *http, const struct post *post,
			       const struct request_calls *calls, void *data)
{
	static const struct reader_calls with_records = { on_record, on_answer },
					 without = { NULL, on_answer };
	g_autofree char *url = g_strconcat(post->endpoint, "/v3/", post->path, NULL);
	g_autofree char *token = g_strconcat("Authorization: ", post->token, NULL);
	/* With the first, a member that has lost its leader refuses us and ends our watch. */
	const char *headers[] = { "Grpc-Metadata-Hasleader: true", "Content-Type: application/json",
				  "Expect:", post->token ? token : NULL, NULL };
	CURL *easy = curl_easy_init();
	struct request *request;

	if (!easy)
		return NULL;
	request = g_new(struct request, 1);
	*request = (struct request){ .http = http, .easy = easy, .calls = calls, .data = data };
	request->reader = reader_new(calls->read.record ? &with_records : &without, request);
	request->complaint = g_string_new(NULL);
	for (const char **header = headers; *header; header++)
		request->headers = curl_slist_append(request->headers, *header);
	curl_easy_setopt(easy, CURLOPT_URL, url);
	curl_easy_setopt(easy, CURLOPT_HTTPHEADER, request->headers);
	curl_easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, post->body);
	curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(easy, CURLOPT_PROXY, "");
	curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
	curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* never wait for a name's look-up to end */
#endif
	curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MS);
	curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
	curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_bytes);
	curl_easy_setopt(easy, CURLOPT_WRITEDATA, request);
	curl_easy_setopt(easy, CURLOPT_PRIVATE, request);
	curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, request->curl_error);
	set_tls(easy, http->settings->files);
	return request;
}

struct request *request_new(struct http *http, const struct post *post,
			    const struct request_calls *calls, void *data)
{
	struct request *request = prepare(http, post, calls, data);

	if (request && curl_multi_add_handle(http->multi, request->easy) != CURLM_OK)
		g_clear_pointer(&request, request_free);
	return request;
}

void request_free(struct request *request)
{
	curl_multi_remove_handle(request->http->multi, request->easy);
	curl_easy_cleanup(request->easy);
	curl_slist_free_all(request->headers);
	reader_free(request->reader);
	g_string_free(request->complaint, TRUE);
	g_free(request->problem);
	g_free(request);
}

void http_post_and_wait(struct http *http, const struct post *post, long milliseconds)
{
	static const struct request_calls calls = { 0 };
	struct request *request = prepare(http, post, &calls, NULL);

	if (!request)
		return;
	curl_easy_setopt(request->easy, CURLOPT_TIMEOUT_MS, milliseconds);
	curl_easy_perform(request->easy);
	request_free(request);
}
