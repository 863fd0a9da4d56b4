/*
 * Requests to etcd, made by libcurl within the library's loop. libcurl brings dozens of libraries
 * with it, so it is loaded only when it is needed.
 */
#include "etcd/http.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>
#include <netinet/tcp.h>

#include "sys/fd.h"
#include "sys/lock.h"
#include "sys/sock.h"

enum { CONNECT_MS = 2500, MAX_COMPLAINT = 2048 };

G_STATIC_ASSERT(sizeof(((struct http_post *)NULL)->curl_error) >= CURL_ERROR_SIZE);

/* clang-format off */
#define CURL_FUNCTIONS(X) \
	X(global_init) X(global_cleanup) X(slist_append) X(slist_free_all) X(easy_init) \
	X(easy_cleanup) X(easy_setopt) X(easy_getinfo) X(easy_perform) X(easy_strerror) \
	X(multi_init) X(multi_cleanup) X(multi_setopt) X(multi_add_handle) X(multi_remove_handle) \
	X(multi_socket_action) X(multi_info_read)
/* clang-format on */
#define DECLARE(name) typeof(curl_##name) *(name);
#define FIND(name) &&(curl.name = dlsym(library, "curl_" #name))

static struct {
	CURL_FUNCTIONS(DECLARE)
} curl;

struct http {
	struct loop *loop;
	char *const *files;
	timer_fn progress;
	void *data;
	CURLM *multi;
	int epoll; /* has libcurl's sockets */
	struct watch *watch;
	struct timer *timer;
};

/* It is never unloaded, since a thread of its own may still be looking up a name. */
const char *http_load(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static bool is_loaded;
	WITH_LOCK(&lock);
	void *library = is_loaded ? NULL : dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);

	is_loaded |= library CURL_FUNCTIONS(FIND);
	return is_loaded ? NULL : dlerror();
}

static long get_info(const struct http_post *post, CURLINFO what)
{
	long value = 0;

	curl.easy_getinfo(post->easy, what, &value);
	return value;
}

static size_t on_bytes(char *bytes, G_GNUC_UNUSED size_t one, size_t length, void *data)
{
	struct http_post *post = data;

	if (get_info(post, CURLINFO_RESPONSE_CODE) == 200)
		answer_feed(&post->answer, bytes, length);
	else
		g_string_append_len(post->complaint, bytes, (gssize)length);
	return post->answer.error || post->complaint->len > MAX_COMPLAINT ? 0 : length;
}

static void explain_status(struct http_post *post, long status)
{
	g_autofree char *plain =
		g_strdup_printf("HTTP status %ld: %s", status, post->complaint->str);
	struct answer said = { 0 };

	answer_feed(&said, post->complaint->str, post->complaint->len);
	post->answer.code = said.code;
	answer_fail(&post->answer, said.code && said.error ? said.error : plain);
	answer_clear(&said);
}

static void end(struct http_post *post, CURLcode result)
{
	long status = get_info(post, CURLINFO_RESPONSE_CODE);
	long error = get_info(post, CURLINFO_OS_ERRNO);

	if (status && status != 200)
		explain_status(post, status);
	else if (result == CURLE_COULDNT_CONNECT && error)
		answer_fail(&post->answer, g_strerror((int)error));
	else if (result != CURLE_OK && result != CURLE_OPERATION_TIMEDOUT && *post->curl_error)
		answer_fail(&post->answer, post->curl_error);
	else if (result != CURLE_OK)
		answer_fail(&post->answer, curl.easy_strerror(result));
	else if (!post->answer.has_come)
		answer_fail(&post->answer, "the answer is incomplete");
	post->has_ended = true;
}

static void act(struct http *http, int fd)
{
	const CURLMsg *message;
	int count;

	curl.multi_socket_action(http->multi, fd, 0, &count);
	while ((message = curl.multi_info_read(http->multi, &count))) {
		char *post = NULL;

		curl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &post);
		if (message->msg == CURLMSG_DONE)
			end((void *)post, message->data.result);
	}
	http->progress(http->data);
}

static void on_ready(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct http *http = data;
	struct epoll_event event;

	if (epoll_wait(http->epoll, &event, 1, 0) == 1)
		act(http, event.data.fd);
}

static void on_time(void *http)
{
	act(http, CURL_SOCKET_TIMEOUT);
}

/* A descriptor that cannot be watched shows as a request that is not answered. */
static int set_watch(G_GNUC_UNUSED CURL *easy, curl_socket_t fd, int what, void *data,
		     G_GNUC_UNUSED void *unused)
{
	const struct http *http = data;
	struct epoll_event event = { .data.fd = fd };

	event.events = (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0);
	epoll_ctl(http->epoll, EPOLL_CTL_DEL, fd, NULL);
	if (event.events)
		epoll_ctl(http->epoll, EPOLL_CTL_ADD, fd, &event);
	return 0;
}

static int set_timer(G_GNUC_UNUSED CURLM *multi, long milliseconds, void *data)
{
	struct http *http = data;

	timer_cancel(&http->timer);
	if (milliseconds >= 0)
		timer_start(http->loop, &http->timer,
			    g_get_monotonic_time() + (gint64)milliseconds * 1000, on_time, http);
	return 0;
}

struct http *http_new(struct loop *loop, char *const files[ETCD_FILE_COUNT], timer_fn progress,
		      void *data)
{
	struct http *http;

	if (curl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		return NULL;
	http = g_new(struct http, 1);
	*http = (struct http){ loop, files, progress, data, .multi = curl.multi_init() };
	http->epoll = epoll_create1(EPOLL_CLOEXEC);
	http->watch = watch_new(loop, WATCH_EVENTS, http->epoll, EPOLLIN, on_ready, http);
	curl.multi_setopt(http->multi, CURLMOPT_SOCKETFUNCTION, set_watch);
	curl.multi_setopt(http->multi, CURLMOPT_SOCKETDATA, http);
	curl.multi_setopt(http->multi, CURLMOPT_TIMERFUNCTION, set_timer);
	curl.multi_setopt(http->multi, CURLMOPT_TIMERDATA, http);
	curl.multi_setopt(http->multi, CURLMOPT_MAXCONNECTS, 2L); /* the watch, and all the rest */
	if (!http->multi || !http->watch)
		g_clear_pointer(&http, http_free);
	return http;
}

void http_free(struct http *http)
{
	curl.multi_cleanup(http->multi);
	curl.global_cleanup();
	watch_free(http->watch);
	fd_clear(&http->epoll);
	timer_cancel(&http->timer);
	g_free(http);
}

/* A quiet watch and a dead one look alike, so the kernel must tell within 5 s. */
static curl_socket_t open_socket(G_GNUC_UNUSED void *data, G_GNUC_UNUSED curlsocktype purpose,
				 struct curl_sockaddr *address)
{
	int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);

	if (fd < 0)
		return CURL_SOCKET_BAD;
	sock_set_int(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	sock_set_int(fd, IPPROTO_TCP, TCP_KEEPIDLE, 2);
	sock_set_int(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
	sock_set_int(fd, IPPROTO_TCP, TCP_KEEPCNT, 3);
	return fd;
}

static void set_tls(CURL *easy, char *const files[ETCD_FILE_COUNT])
{
	curl.easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	curl.easy_setopt(easy, CURLOPT_SSLCERT, files[ETCD_CERT]);
	curl.easy_setopt(easy, CURLOPT_SSLKEY, files[ETCD_KEY]);
	curl.easy_setopt(easy, CURLOPT_KEYPASSWD, ""); /* or OpenSSL would ask the terminal */
	if (!files[ETCD_CACERT])
		return;
	curl.easy_setopt(easy, CURLOPT_CAINFO, files[ETCD_CACERT]);
	curl.easy_setopt(easy, CURLOPT_CAPATH, NULL); /* and not the system's as well */
}

/* libcurl refuses a NULL handle, so its failure to make one shows as no answer. */
struct http_post *post_new(struct http *http, const char *url, const char *body, const char *token)
{
	g_autofree char *login = g_strconcat("Authorization: ", token, NULL);
	/* With the first, a member that has lost its leader refuses us and ends our watch. */
	const char *headers[] = { "Grpc-Metadata-Hasleader: true", "Content-Type: application/json",
				  "Expect:", token ? login : NULL, NULL };
	struct http_post *post = g_new(struct http_post, 1);
	CURL *easy = curl.easy_init();

	*post = (struct http_post){ .http = http, .easy = easy, .complaint = g_string_new(NULL) };
	for (const char **header = headers; *header; header++)
		post->headers = curl.slist_append(post->headers, *header);
	curl.easy_setopt(easy, CURLOPT_URL, url);
	curl.easy_setopt(easy, CURLOPT_HTTPHEADER, post->headers);
	curl.easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, body);
	curl.easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl.easy_setopt(easy, CURLOPT_PROXY, "");
	curl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
	curl.easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* never wait for a name's look-up to end */
#endif
	curl.easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MS);
	curl.easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
	curl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_bytes);
	curl.easy_setopt(easy, CURLOPT_WRITEDATA, post);
	curl.easy_setopt(easy, CURLOPT_PRIVATE, post);
	curl.easy_setopt(easy, CURLOPT_ERRORBUFFER, post->curl_error);
	set_tls(easy, http->files);
	return post;
}

void post_start(struct http_post *post)
{
	curl.multi_add_handle(post->http->multi, post->easy);
}

void post_and_wait(struct http_post *post, long milliseconds)
{
	curl.easy_setopt(post->easy, CURLOPT_TIMEOUT_MS, milliseconds);
	curl.easy_perform(post->easy);
}

void post_free(struct http_post *post)
{
	curl.multi_remove_handle(post->http->multi, post->easy);
	curl.easy_cleanup(post->easy);
	curl.slist_free_all(post->headers);
	answer_clear(&post->answer);
	g_string_free(post->complaint, TRUE);
	g_free(post);
}
