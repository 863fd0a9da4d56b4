/*
 * Keeps in touch with one member of etcd at a time. Beside the watch there is one request at once,
 * for the first job in a table that is due.
 *
 * The copy is fresh as long as the watch's connection lives and its member has a quorum. The first
 * is for TCP's keep-alive to tell, and the second for a linearizable read: a member that is cut off
 * goes on answering much else. Any failure forgets the peers, and all starts over at the next
 * member.
 */
#include <json-glib/json-glib.h>

#include "etcd/http.h"
#include "etcd/mirror.h"

enum {
	LEASE_S = 15,
	BEAT_MS = 2000,
	PATIENCE_MS = 3000,
	SHORTEST_PAUSE_MS = 50,
	LONGEST_PAUSE_MS = 2000,
	FAREWELL_MS = 1000,
};

enum job { JOB_LOGIN, JOB_CHECK, JOB_RENEW, JOB_WATCH, JOB_GRANT, JOB_WRITE, JOB_PAGE, JOB_NONE };

struct session {
	const struct core *core;
	const struct etcd_settings *settings;
	struct http *http;
	struct own *own;
	struct mirror *mirror;

	guint member;
	GHashTable *said; /* the troubles that have been logged since all was last well */
	int pause_ms;
	struct timer *pause, *deadline, *beat, *soon;

	enum job job;
	struct request *request, *watch;
	gint64 lease;
	char *token;
	bool token_is_new, lease_is_new; /* so another would fare no better */
	bool logged_in;
	bool check_due, renew_due;
	bool checked;	     /* this member has shown its quorum */
	bool writes_refused; /* until the next beat */
};

static void advance(void *data);

static void after(struct session *session, struct timer **timer, int milliseconds, timer_fn fire)
{
	session->core->timer_start(session->core->loop, timer,
				   g_get_monotonic_time() + (gint64)milliseconds * 1000, fire,
				   session);
}

/* For callers within libcurl or the directory, neither of which may be entered again. */
static void advance_soon(void *data)
{
	struct session *session = data;

	if (!session->soon)
		after(session, &session->soon, 0, advance);
}

static const char *endpoint(const struct session *session)
{
	return session->settings->endpoints->pdata[session->member];
}

static void warn(struct session *session, const char *what, const char *problem)
{
	enum { MAX_SAID = 64 };
	g_autofree char *line = g_strdup_printf("%s %s: %s", what, endpoint(session), problem);
	bool news = g_hash_table_size(session->said) < MAX_SAID &&
		    g_hash_table_add(session->said, g_strdup(line));

	session->core->log(session->core->context, news ? B4NS_LOG_WARNING : B4NS_LOG_DEBUG,
			   "etcd: %s", line);
}

static void end_job(struct session *session, bool done)
{
	if (session->job == JOB_WRITE)
		own_end_write(session->own, done);
	session->job = JOB_NONE;
	session->core->timer_cancel(&session->deadline);
	g_clear_pointer(&session->request, request_free);
}

static void leave_member(struct session *session)
{
	end_job(session, false);
	g_clear_pointer(&session->watch, request_free);
	session->core->timer_cancel(&session->beat);
	session->logged_in = session->checked = session->writes_refused = false;
	session->check_due = session->renew_due = true;
}

static void fail(struct session *session, const char *problem)
{
	warn(session, mirror_is_complete(session->mirror) ? "lost" : "cannot use", problem);
	leave_member(session);
	mirror_reset(session->mirror);
	/* Unseen, ours may be deleted. */
	own_write_all_again(session->own);
	session->member = (session->member + 1) % session->settings->endpoints->len;
	/* Uneven, so that the nodes do not all come back at once. */
	after(session, &session->pause,
	      g_random_int_range(session->pause_ms / 2, session->pause_ms), advance);
	session->pause_ms = MIN(session->pause_ms * 2, LONGEST_PAUSE_MS);
}

static void on_deadline(void *data)
{
	fail(data, "it does not answer");
}

static void on_beat(void *data)
{
	struct session *session = data;

	session->check_due = session->renew_due = true;
	session->writes_refused = false;
	advance(session);
}

/* ---- The jobs: what each asks, and what it makes of the answer ---- */

static char *ask_login(struct session *session)
{
	g_autoptr(JsonObject) object = json_object_new();
	g_autoptr(JsonNode) node = json_node_init_object(json_node_alloc(), object);

	g_clear_pointer(&session->token, g_free);
	json_object_set_string_member(object, "name", session->settings->user);
	json_object_set_string_member(object, "password", session->settings->password);
	return json_to_string(node, FALSE);
}

static const char *on_login(const struct answer *answer, void *data)
{
	struct session *session = data;

	g_free(session->token);
	session->token = g_strdup(answer->token);
	session->logged_in = session->token_is_new = true;
	return NULL;
}

/* Any key that we may read will do: this is "bypass4netns/". */
static char *ask_check(G_GNUC_UNUSED struct session *session)
{
	return g_strdup("{\"key\":\"YnlwYXNzNG5ldG5zLw==\",\"count_only\":true}");
}

static const char *on_check(G_GNUC_UNUSED const struct answer *answer, void *data)
{
	struct session *session = data;

	if (mirror_is_complete(session->mirror) && !own_has_changes(session->own))
		g_hash_table_remove_all(session->said);
	if (mirror_is_complete(session->mirror))
		session->pause_ms = SHORTEST_PAUSE_MS;
	session->check_due = false;
	session->checked = true;
	after(session, &session->beat, BEAT_MS, on_beat);
	return NULL;
}

static char *ask_about_lease(struct session *session)
{
	return g_strdup_printf("{\"ID\":\"%" G_GINT64_FORMAT "\"}", session->lease);
}

static const char *on_renewal(const struct answer *answer, void *data)
{
	struct session *session = data;

	session->renew_due = false;
	if (answer->ttl > 0)
		return NULL;
	session->core->log(session->core->context, B4NS_LOG_INFO,
			   "etcd: this node's lease has ended; writing its records again");
	session->lease = 0;
	own_write_all_again(session->own);
	return NULL;
}

static char *ask_watch(G_GNUC_UNUSED struct session *session)
{
	return mirror_watch();
}

static const char *on_change(const struct record *record, void *data)
{
	const struct session *session = data;

	return mirror_take_change(session->mirror, record, session->lease);
}

static const char *on_watch(const struct answer *answer, void *data)
{
	struct session *session = data;

	if (answer->created && session->job == JOB_WATCH) {
		end_job(session, true);
		advance_soon(session);
	}
	return NULL;
}

static char *ask_grant(G_GNUC_UNUSED struct session *session)
{
	return g_strdup_printf("{\"TTL\":%d}", LEASE_S);
}

static const char *on_grant(const struct answer *answer, void *data)
{
	struct session *session = data;

	session->lease = answer->lease;
	session->lease_is_new = true;
	session->renew_due = false;
	return answer->lease ? NULL : "it grants no lease";
}

static char *ask_write(struct session *session)
{
	return own_begin_write(session->own, session->lease);
}

static char *ask_page(struct session *session)
{
	return mirror_next_page(session->mirror);
}

static const char *on_listed(const struct record *record, void *data)
{
	const struct session *session = data;

	return mirror_take_listed(session->mirror, record, session->lease);
}

static const char *on_page(const struct answer *answer, void *data)
{
	const struct session *session = data;

	return mirror_end_page(session->mirror, answer->more);
}

static void on_watch_ended(G_GNUC_UNUSED gint64 code, const char *problem, void *data)
{
	fail(data, problem ? problem : "it has closed the watch");
}

/* Whether a server that is in good health has said no. */
static bool is_refusal(gint64 code)
{
	return code == GRPC_INVALID_ARGUMENT || code == GRPC_NOT_FOUND ||
	       code == GRPC_PERMISSION_DENIED || code == GRPC_RESOURCE_EXHAUSTED ||
	       code == GRPC_FAILED_PRECONDITION || code == GRPC_UNAUTHENTICATED;
}

static void on_ended(gint64 code, const char *problem, void *data)
{
	struct session *session = data;
	enum job job = session->job;

	end_job(session, !problem);
	if (!problem) {
		session->token_is_new &= job == JOB_LOGIN;
		session->lease_is_new &= job != JOB_WRITE;
		if (job == JOB_PAGE && mirror_is_complete(session->mirror))
			session->core->log(session->core->context, B4NS_LOG_INFO,
					   "etcd: in touch with %s", endpoint(session));
	} else if (job == JOB_LOGIN && code == GRPC_FAILED_PRECONDITION) {
		on_login(&(struct answer){ 0 }, session); /* authentication is off */
	} else if ((code == GRPC_UNAUTHENTICATED || code == GRPC_INVALID_ARGUMENT) &&
		   session->logged_in && !session->token_is_new) {
		session->logged_in = false; /* the token has expired, or the users have changed */
	} else if (job == JOB_WRITE && code == GRPC_NOT_FOUND && !session->lease_is_new) {
		on_renewal(&(struct answer){ 0 }, session);
	} else if ((job == JOB_WRITE || job == JOB_GRANT) && is_refusal(code)) {
		/* etcd is full, say. What we read is as good as ever. */
		warn(session, "cannot write to", problem);
		session->writes_refused = true;
	} else {
		fail(session, problem);
	}
	advance(session);
}

static const struct {
	const char *path;
	char *(*ask)(struct session *session);
	struct request_calls calls;
} jobs[] = {
	[JOB_LOGIN] = { "auth/authenticate", ask_login, { { NULL, on_login }, on_ended } },
	[JOB_CHECK] = { "kv/range", ask_check, { { NULL, on_check }, on_ended } },
	[JOB_RENEW] = { "lease/keepalive", ask_about_lease, { { NULL, on_renewal }, on_ended } },
	[JOB_WATCH] = { "watch", ask_watch, { { on_change, on_watch }, on_watch_ended } },
	[JOB_GRANT] = { "lease/grant", ask_grant, { { NULL, on_grant }, on_ended } },
	[JOB_WRITE] = { "kv/txn", ask_write, { { NULL, NULL }, on_ended } },
	[JOB_PAGE] = { "kv/range", ask_page, { { on_listed, on_page }, on_ended } },
};

static enum job next_job(const struct session *session)
{
	if (session->settings->user && !session->logged_in)
		return JOB_LOGIN;
	if (session->check_due)
		return JOB_CHECK;
	if (session->renew_due && session->lease)
		return JOB_RENEW;
	if (!session->watch)
		return JOB_WATCH;
	if (own_has_changes(session->own) && !session->writes_refused)
		return session->lease ? JOB_WRITE : JOB_GRANT;
	return mirror_is_complete(session->mirror) ? JOB_NONE : JOB_PAGE;
}

static void advance(void *data)
{
	struct session *session = data;
	g_autofree char *body = NULL;
	struct request **request;

	if (session->pause || session->job != JOB_NONE)
		return;
	session->job = next_job(session);
	if (session->job == JOB_NONE)
		return;
	body = jobs[session->job].ask(session);
	request = session->job == JOB_WATCH ? &session->watch : &session->request;
	*request = request_new(
		session->http,
		&(struct post){ endpoint(session), jobs[session->job].path, body, session->token },
		&jobs[session->job].calls, session);
	after(session, &session->deadline, PATIENCE_MS, on_deadline);
}

static struct session *start(const struct core *core, const struct etcd_settings *settings)
{
	struct http *http = http_new(core, settings);
	struct session *session;

	if (!http)
		return NULL;
	session = g_new(struct session, 1);
	*session = (struct session){
		.core = core,
		.settings = settings,
		.http = http,
		.said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.pause_ms = SHORTEST_PAUSE_MS,
		.job = JOB_NONE,
		.check_due = true,
	};
	session->own = own_new(core, &settings->host, advance_soon, session);
	session->mirror = mirror_new(core, session->own);
	advance_soon(session);
	return session;
}

static void stop(struct session *session)
{
	g_autofree char *body = ask_about_lease(session);
	struct post revoke = { endpoint(session), "lease/revoke", body, session->token };
	bool worth_waiting = session->lease && session->checked;

	leave_member(session);
	if (worth_waiting)
		http_post_and_wait(session->http, &revoke, FAREWELL_MS);
	mirror_free(session->mirror);
	own_free(session->own);
	http_free(session->http);
	session->core->timer_cancel(&session->pause);
	session->core->timer_cancel(&session->soon);
	g_hash_table_unref(session->said);
	g_free(session->token);
	g_free(session);
}

__attribute__((visibility("default")))
const struct etcd_module b4ns_etcd_module = { MODULE_VERSION, start, stop };
