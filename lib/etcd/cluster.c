/* The public cluster object: it checks the settings, and starts what they ask for. */
#include <fcntl.h>
#include <sys/stat.h>

#include "etcd/session.h"
#include "model/context.h"
#include "overlay/serve.h"
#include "peers/directory.h"
#include "sys/fd.h"

enum { MAX_ENDPOINTS = 64, MAX_PASSWORD = 1024, ETCD_PORT = 2379 };
enum { MIN_KEY_FILE = 32, MAX_KEY_FILE = 1024, OVERLAY_PORT = 8473 };

struct b4ns_cluster {
	struct b4ns_context *context;
	struct etcd_settings settings;
	struct overlay_key key;
	bool has_key, has_started;
	struct session *session;
	char *error;
};

struct b4ns_cluster *b4ns_cluster_new(struct b4ns_context *context)
{
	struct b4ns_cluster *cluster = g_new0(struct b4ns_cluster, 1);

	cluster->context = context;
	cluster->key.port = OVERLAY_PORT;
	cluster->settings.endpoints = g_ptr_array_new_with_free_func(g_free);
	return cluster;
}

void b4ns_cluster_free(struct b4ns_cluster *cluster)
{
	if (!cluster)
		return;
	if (cluster->has_started && cluster->has_key)
		overlay_set_key(cluster->context->overlay, NULL);
#ifdef WITH_ETCD
	g_clear_pointer(&cluster->session, session_free);
#endif
	g_ptr_array_unref(cluster->settings.endpoints);
	for (enum etcd_file file = 0; file < ETCD_FILE_COUNT; file++)
		g_free(cluster->settings.files[file]);
	g_free(cluster->settings.user);
	g_free(cluster->settings.password);
	g_free(cluster->error);
	g_free(cluster);
}

const char *b4ns_cluster_get_error(const struct b4ns_cluster *cluster)
{
	return cluster->error ? cluster->error : "";
}

static void replace(char **text, char *with)
{
	g_free(*text);
	*text = with;
}

/* Takes the message. */
static int fail(struct b4ns_cluster *cluster, int error, char *message)
{
	replace(&cluster->error, g_strdelimit(message, "\r\n", ' '));
	return error;
}

/* Without a scheme it stays so, as the TLS settings that choose one may come later. */
static const char *add_endpoint(GPtrArray *endpoints, const char *text)
{
	bool bare = !strstr(text, "://");
	g_autofree char *full = g_strconcat(bare ? "http://" : "", text, NULL);
	g_autoptr(GUri) uri = g_uri_parse(full, G_URI_FLAGS_ENCODED, NULL);
	const char *host = uri ? g_uri_get_host(uri) : NULL;
	g_autofree char *url = NULL;
	int port;

	if (!host || !*host || host[strspn(host, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.:")] ||
	    g_uri_get_port(uri) == 0)
		return "expected [http[s]://]HOST[:PORT], with an IPv6 address in brackets";
	if (!g_str_equal(g_uri_get_scheme(uri), "http") &&
	    !g_str_equal(g_uri_get_scheme(uri), "https"))
		return "the scheme must be http or https";
	if (g_uri_get_userinfo(uri))
		return "use multinode-etcd-user and multinode-etcd-password-file to log in";
	if (strlen(g_uri_get_path(uri)) > 1 || g_uri_get_query(uri) || g_uri_get_fragment(uri))
		return "nothing may follow the port";
	if (endpoints->len == MAX_ENDPOINTS)
		return "that makes more than 64 endpoints";
	port = g_uri_get_port(uri) < 0 ? ETCD_PORT : g_uri_get_port(uri);
	url = g_uri_join(G_URI_FLAGS_ENCODED, g_uri_get_scheme(uri), NULL, host, port, "", NULL,
			 NULL);
	g_ptr_array_add(endpoints, g_strdup(url + (bare ? strlen("http://") : 0)));
	return NULL;
}

static const char *set_endpoints(struct b4ns_cluster *cluster, const char *value)
{
	g_auto(GStrv) items = g_strsplit(value, ",", -1);
	guint before = cluster->settings.endpoints->len;
	const char *problem = NULL;

	for (GStrv item = items; *item && !problem; item++)
		problem = add_endpoint(cluster->settings.endpoints, g_strstrip(*item));
	if (problem)
		g_ptr_array_set_size(cluster->settings.endpoints, (gint)before);
	return problem;
}

static const char *set_host(struct b4ns_cluster *cluster, const char *value)
{
	struct in6_addr ip;

	if (!ip_parse(value, &ip))
		return "it is not an IPv4 or IPv6 address";
	if (!ip_is_routable(&ip))
		return "other nodes cannot reach such an address";
	cluster->settings.host = ip;
	return NULL;
}

static const char *set_user(struct b4ns_cluster *cluster, const char *value)
{
	if (!g_utf8_validate(value, -1, NULL))
		return "it is not UTF-8";
	replace(&cluster->settings.user, g_strdup(value));
	return NULL;
}

/* These files are read more than once, and in the loop, so a pipe will not do. */
static const char *open_file(const char *path, int *fd)
{
	struct stat status;

	*fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (*fd < 0 || fstat(*fd, &status) < 0)
		return g_strerror(errno);
	return S_ISREG(status.st_mode) ? NULL : "it is not a regular file";
}

static const char *set_password(struct b4ns_cluster *cluster, const char *path)
{
	auto_fd fd = -1;
	const char *problem = open_file(path, &fd);
	char text[MAX_PASSWORD + 2] = "", *password = text;
	ssize_t length;

	if (problem)
		return problem;
	length = read(fd, text, MAX_PASSWORD + 1);
	if (length < 0)
		return g_strerror(errno);
	if (length > MAX_PASSWORD)
		return "it is longer than 1024 bytes";
	if (!g_utf8_validate(text, length, NULL))
		return "it is not UTF-8 text";
	if (g_str_has_prefix(text, "\xef\xbb\xbf"))
		password += 3;
	password[strcspn(password, "\r\n")] = '\0';
	if (!*password)
		return "its first line is empty";
	replace(&cluster->settings.password, g_strdup(password));
	return NULL;
}

/* An editor may add a byte order mark or a line's end on one node and not on another. */
static const char *set_key(struct b4ns_cluster *cluster, const char *path)
{
	auto_fd fd = -1;
	const char *problem = open_file(path, &fd);
	char text[MAX_KEY_FILE + 1], *start = text, *end;
	struct stat status;
	ssize_t length;

	if (problem)
		return problem;
	length = fstat(fd, &status) < 0 ? -1 : read(fd, text, sizeof(text));
	if (length < 0)
		return g_strerror(errno);
	if (status.st_mode & (S_IRWXG | S_IRWXO))
		return "other users have access to it; run chmod 600 on it";
	if (length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0)
		start += 3;
	for (end = text + length; end > start && g_ascii_isspace(end[-1]);)
		end--;
	if (end - start < MIN_KEY_FILE || length > MAX_KEY_FILE)
		return "it must have from 32 to 1024 bytes, as from 'openssl rand -hex 32'";
	overlay_key_derive(&cluster->key, start, (size_t)(end - start));
	cluster->has_key = true;
	return NULL;
}

static const char *set_port(struct b4ns_cluster *cluster, const char *value)
{
	guint64 port;

	if (!g_ascii_string_to_unsigned(value, 10, 1, UINT16_MAX - 1, &port, NULL))
		return "it is not a number from 1 to 65534";
	cluster->key.port = (uint16_t)port;
	return NULL;
}

static const char *set_file(char **setting, const char *path)
{
	auto_fd fd = -1;
	const char *problem = open_file(path, &fd);
	g_autofree char *here = g_get_current_dir();

	if (!problem)
		replace(setting,
			g_build_filename(g_path_is_absolute(path) ? "" : here, path, NULL));
	return problem;
}

static const struct {
	const char *key;
	const char *(*set)(struct b4ns_cluster *cluster, const char *value); /* or else: */
	enum etcd_file file;
} keys[] = {
	{ "multinode-etcd-address", set_endpoints },
	{ "multinode-host-address", set_host },
	{ "multinode-etcd-cacert", NULL, ETCD_CACERT },
	{ "multinode-etcd-cert", NULL, ETCD_CERT },
	{ "multinode-etcd-key", NULL, ETCD_KEY },
	{ "multinode-etcd-user", set_user },
	{ "multinode-etcd-password-file", set_password },
	{ "multinode-key-file", set_key },
	{ "multinode-port", set_port },
};

int b4ns_cluster_set(struct b4ns_cluster *cluster, const char *key, const char *value)
{
	if (cluster->has_started)
		return fail(cluster, -EBUSY,
			    g_strdup_printf("cannot set %s: the cluster has started", key));
	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
		const char *problem, *login = strrchr(value, '@');

		if (!g_str_equal(key, keys[i].key))
			continue;
		if (!*value)
			problem = "it is empty";
		else if (keys[i].set)
			problem = keys[i].set(cluster, value);
		else
			problem = set_file(&cluster->settings.files[keys[i].file], value);
		if (!problem)
			return 0;
		if (keys[i].set != set_endpoints)
			login = NULL;
		/* A password in a URL stays out of the log. */
		return fail(cluster, -EINVAL,
			    g_strdup_printf("bad %s '%s%s': %s", key, login ? "..." : "",
					    login ? login : value, problem));
	}
	return fail(cluster, -EINVAL, g_strdup_printf("unknown setting '%s'", key));
}

/* Returns NULL, or a new string that says what is missing or at odds. */
static char *complete(struct etcd_settings *settings)
{
	bool tls = settings->files[ETCD_CACERT] || settings->files[ETCD_CERT];

	if (!settings->endpoints->len)
		return g_strdup("multinode needs multinode-etcd-address");
	if (ip_is_any(&settings->host))
		return g_strdup("multinode needs multinode-host-address");
	if (!settings->files[ETCD_CERT] != !settings->files[ETCD_KEY])
		return g_strdup("multinode-etcd-cert and multinode-etcd-key need each other");
	if (!settings->user != !settings->password)
		return g_strdup(
			"multinode-etcd-user and multinode-etcd-password-file need each other");
	for (guint i = 0; i < settings->endpoints->len; i++) {
		char **url = (char **)&settings->endpoints->pdata[i];

		if (!strstr(*url, "://"))
			replace(url, g_strconcat(tls ? "https://" : "http://", *url, NULL));
		if (tls && g_str_has_prefix(*url, "http://"))
			return g_strdup_printf(
				"bad multinode-etcd-address '%s': certificates need https", *url);
	}
	return NULL;
}

static int start_etcd(struct b4ns_cluster *cluster)
{
	char *lack = complete(&cluster->settings);

	if (lack)
		return fail(cluster, -EINVAL, lack);
#ifdef WITH_ETCD
	const char *problem = http_load();

	if (problem)
		return fail(cluster, -ELIBACC, g_strdup_printf("cannot use etcd: %s", problem));
	cluster->session = session_new(cluster->context, &cluster->settings);
	if (!cluster->session)
		return fail(cluster, -EIO, g_strdup("cannot use etcd: libcurl does not start"));
	return 0;
#else
	return fail(cluster, -ELIBACC, g_strdup("cannot use etcd: it was disabled in this build"));
#endif
}

int b4ns_cluster_start(struct b4ns_cluster *cluster)
{
	struct b4ns_context *context = cluster->context;
	struct overlay_key other;
	int result = 0;

	if (cluster->has_started)
		return 0;
	if (directory_is_watched(context->directory) || overlay_get_key(context->overlay, &other))
		return fail(cluster, -EBUSY, g_strdup("the context is in a cluster already"));
	if (!cluster->has_key || cluster->settings.endpoints->len)
		result = start_etcd(cluster);
	cluster->has_started = result == 0;
	if (cluster->has_started && cluster->has_key)
		overlay_set_key(context->overlay, &cluster->key);
	return result;
}
