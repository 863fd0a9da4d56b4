/* Services and redirects as text. */
#include "policy/rewrite.h"

#include <string.h>
#include <sys/un.h>

#define UNIX_SCHEME "unix:"

/* Leaves *rest at what follows the "=". */
static const char *parse_from(const char *text, struct address *from, const char **rest)
{
	const char *equals = strchr(text, '=');
	g_autofree char *head = equals ? g_strndup(text, (gsize)(equals - text)) : NULL;

	if (!equals)
		return "it has no '='";
	*rest = equals + 1;
	if (!address_parse(g_strstrip(head), from) || ip_is_any(&from->ip))
		return "it does not start with IP:PORT, or [IPV6]:PORT";
	return NULL;
}

const char *rewrite_parse_backends(const struct address *from, const char *text,
				   struct rewrite **rewrite)
{
	g_auto(GStrv) items = g_strsplit(text, ",", MAX_BACKENDS + 1);
	guint count = g_strv_length(items);
	struct address backends[MAX_BACKENDS];

	if (!count || count > MAX_BACKENDS)
		return "a service has from 1 to 64 back ends";
	for (guint i = 0; i < count; i++) {
		if (!address_parse(g_strstrip(items[i]), &backends[i]))
			return "a back end is not IP:PORT, or [IPV6]:PORT";
		if (!ip_is_routable(&backends[i].ip))
			return "a back end cannot be a loopback, link-local or group address";
		if (ip_family(&backends[i].ip) != ip_family(&from->ip))
			return "a back end must be of the service's address family";
	}
	*rewrite = g_atomic_rc_box_alloc(sizeof(**rewrite) + count * sizeof(*backends));
	**rewrite = (struct rewrite){ *from, .count = count };
	memcpy((*rewrite)->backends, backends, count * sizeof(*backends));
	return NULL;
}

const char *rewrite_parse_service(const char *text, struct rewrite **rewrite)
{
	struct address from;
	const char *problem = parse_from(text, &from, &text);

	return problem ? problem : rewrite_parse_backends(&from, text, rewrite);
}

const char *rewrite_parse_redirect(const char *text, struct rewrite **rewrite)
{
	struct address from;
	const char *problem = parse_from(text, &from, &text);

	if (problem)
		return problem;
	text += strspn(text, " ");
	if (!g_str_has_prefix(text, UNIX_SCHEME "/") && !g_str_has_prefix(text, UNIX_SCHEME "@"))
		return "expected IP:PORT=unix:PATH, with an absolute path";
	text += strlen(UNIX_SCHEME);
	if (strlen(text) >= sizeof(((struct sockaddr_un *)NULL)->sun_path) || strchr(text, '\n'))
		return "a socket's path is one line of at most 107 bytes";
	*rewrite = g_atomic_rc_box_new(struct rewrite);
	**rewrite = (struct rewrite){ from, g_strdup(text) };
	return NULL;
}

char *rewrite_format(const struct rewrite *rewrite)
{
	GString *text = g_string_new(address_format(&rewrite->from).text);

	if (rewrite->path)
		g_string_append_printf(text, "=" UNIX_SCHEME "%s", rewrite->path);
	for (unsigned int i = 0; i < rewrite->count; i++)
		g_string_append_printf(text, "%c%s", i ? ',' : '=',
				       address_format(&rewrite->backends[i]).text);
	return g_string_free(text, FALSE);
}

struct rewrite *rewrite_ref(struct rewrite *rewrite)
{
	return rewrite ? g_atomic_rc_box_acquire(rewrite) : NULL;
}

static void rewrite_clear(void *data)
{
	g_free(((struct rewrite *)data)->path);
}

void rewrite_unref(struct rewrite *rewrite)
{
	g_atomic_rc_box_release_full(rewrite, rewrite_clear);
}

GHashTable *rewrites_new(void)
{
	return g_hash_table_new_full(address_key_hash, address_key_equal,
				     (GDestroyNotify)rewrite_unref, NULL);
}
