/*
 * Keeps in touch with one member of etcd at a time. Beside the watch there is one request at once,
 * for the first job that is due.
 *
 * The copy is fresh as long as the watch's connection lives and its member has a quorum. The first
 * is for TCP's keep-alive to tell, and the second for a linearizable read: a member that is cut off
 * goes on answering much else. Any failure forgets the peers, and all starts over at the next
 * member.
 */
#include "etcd/session.h"

#include "etcd/mirror.h"
#include "peers/directory.h"

enum {
	LEASE_S = 15,
	BEAT_MS = 2000,
	PATIENCE_MS = 3000,
	LIST_PATIENCE_MS = 10000, /* etcd says nothing until it has encoded all records */
	SHORTEST_PAUSE_MS = 50,
	LONGEST_PAUSE_MS = 2000,
	FAREWELL_MS = 1000,
};

/* The HTTP status does not tell the kind of an error, since each gateway has its own mapping. */
enum grpc_code {
	GRPC_INVALID_ARGUMENT = 3,
	GRPC_NOT_FOUND = 5,
	GRPC_PERMISSION_DENIED = 7,
	GRPC_RESOURCE_EXHAUSTED = 8,
	GRPC_FAILED_PRECONDITION = 9,
	GRPC_UNAUTHENTICATED = 16,
};

enum job { JOB_NONE, JOB_LOGIN, JOB_CHECK, JOB_RENEW, JOB_WATCH, JOB_GRANT, JOB_WRITE, JOB_LIST };

struct session {
	struct b4ns_context *context;
	const struct etcd_settings *settings;
	struct http *http;
	struct own own;
	struct mirror mirror;

	guint member;
	GHashTable *said; /* the troubles that have been logged since all was last well */
	int pause_ms;
	struct timer *pause, *deadline, *beat;

	enum job job;
	struct http_post *request, *watch;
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
	timer_start(session->context->loop, timer,
		    g_get_monotonic_time() + (gint64)milliseconds * 1000, fire, session);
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

	context_log(session->context, news ? B4NS_LOG_WARNING : B4NS_LOG_DEBUG, "etcd: %s", line);
}

static void end_job(struct session *session)
{
	session->job = JOB_NONE;
	timer_cancel(&session->deadline);
	g_clear_pointer(&session->request, post_free);
}

static void leave_member(struct session *session)
{
	end_job(session);
	g_clear_pointer(&session->watch, post_free);
	timer_cancel(&session->beat);
	session->logged_in = session->checked = session->writes_refused = false;
	session->check_due = session->renew_due = true;
	mirror_reset(&session->mirror);
}

static void fail(struct session *session, const char *problem)
{
	warn(session, session->mirror.watched ? "cannot use" : "lost", problem);
	leave_member(session);
	/* Unseen, ours may be deleted. */
	own_write_all_again(&session->own);
	session->member = (session->member + 1) % session->settings->endpoints->len;
	/* Uneven, so that the nodes do not all come back at once. */
	after(session, &session->pause,
	      g_random_int_range(session->pause_ms / 2, session->pause_ms), advance);
	session->pause_ms = MIN(session->pause_ms * 2, LONGEST_PAUSE_MS);
}

static void on_deadline(void *session)
{
	fail(session, "it does not answer");
}

static void on_beat(void *data)
{
	struct session *session = data;

	session->check_due = session->renew_due = true;
	session->writes_refused = false;
	advance(session);
}

/* Takes the body. */
static struct http_post *prepare(const struct session *session, const char *path, char *body)
{
	g_autofree char *url = g_strconcat(endpoint(session), "/v3/", path, NULL);
	struct http_post *post = post_new(session->http, url, body, session->token);

	g_free(body);
	return post;
}

static void ask(struct session *session, enum job job, const char *path, char *body)
{
	struct http_post *post = prepare(session, path, body);

	session->job = job;
	*(job == JOB_WATCH ? &session->watch : &session->request) = post;
	post->answer.take = job == JOB_WATCH ? mirror_take_change :
			    job == JOB_LIST  ? mirror_take_listed :
					       NULL;
	post->answer.data = &session->mirror;
	post_start(post);
	after(session, &session->deadline, job == JOB_LIST ? LIST_PATIENCE_MS : PATIENCE_MS,
	      on_deadline);
}

static void append_escaped(GString *json, const char *text)
{
	for (; *text; text++)
		g_string_append_printf(json, *text & 0x80 ? "%c" : "\\u%04x", (unsigned char)*text);
}

static void log_in(struct session *session)
{
	GString *body = g_string_new("{\"name\":\"");

	append_escaped(body, session->settings->user);
	append_escaped(g_string_append(body, "\",\"password\":\""), session->settings->password);
	g_string_append(body, "\"}");
	g_clear_pointer(&session->token, g_free);
	ask(session, JOB_LOGIN, "auth/authenticate", g_string_free(body, FALSE));
}

static char *name_lease(const struct session *session)
{
	return g_strdup_printf("{\"ID\":\"%" G_GINT64_FORMAT "\"}", session->own.lease);
}

static void advance(void *data)
{
	struct session *session = data;
	bool writes;

	if (session->pause || session->job != JOB_NONE)
		return;
	writes = own_has_changes(&session->own) && !session->writes_refused;
	if (session->settings->user && !session->logged_in)
		log_in(session);
	else if (session->check_due) /* any key that we may read will do */
		ask(session, JOB_CHECK, "kv/range",
		    g_strdup("{" FIRST_KEY ",\"count_only\":true}"));
	else if (session->renew_due && session->own.lease)
		ask(session, JOB_RENEW, "lease/keepalive", name_lease(session));
	else if (!session->watch)
		ask(session, JOB_WATCH, "watch", g_strdup("{\"create_request\":{" ALL_KEYS "}}"));
	else if (writes && !session->own.lease)
		ask(session, JOB_GRANT, "lease/grant", g_strdup_printf("{\"TTL\":%d}", LEASE_S));
	else if (writes)
		ask(session, JOB_WRITE, "kv/txn", own_begin_write(&session->own));
	else if (session->mirror.watched)
		ask(session, JOB_LIST, "kv/range", g_strdup("{" ALL_KEYS "}"));
}

static void lose_lease(struct session *session)
{
	context_log(session->context, B4NS_LOG_INFO,
		    "etcd: this node's lease has ended; writing its records again");
	session->own.lease = 0;
	own_write_all_again(&session->own);
}

static void take_answer(struct session *session, const struct answer *answer)
{
	session->token_is_new = session->job == JOB_LOGIN;
	switch (session->job) {
	case JOB_LOGIN:
		session->token = g_strdup(answer->token);
		session->logged_in = true;
		break;
	case JOB_CHECK:
		if (!session->mirror.watched && !own_has_changes(&session->own))
			g_hash_table_remove_all(session->said);
		if (!session->mirror.watched)
			session->pause_ms = SHORTEST_PAUSE_MS;
		session->check_due = false;
		session->checked = true;
		after(session, &session->beat, BEAT_MS, on_beat);
		break;
	case JOB_RENEW:
		session->renew_due = false;
		if (answer->ttl <= 0)
			lose_lease(session);
		break;
	case JOB_GRANT:
		session->own.lease = answer->lease;
		session->lease_is_new = true;
		session->renew_due = false;
		if (!answer->lease)
			fail(session, "it grants no lease");
		break;
	case JOB_WRITE:
		own_end_write(&session->own);
		session->lease_is_new = false;
		break;
	default:
		mirror_complete(&session->mirror);
		context_log(session->context, B4NS_LOG_INFO, "etcd: in touch with %s",
			    endpoint(session));
	}
}

/* Whether a server that is in good health has said no. */
static bool is_refusal(gint64 code)
{
	return code == GRPC_INVALID_ARGUMENT || code == GRPC_NOT_FOUND ||
	       code == GRPC_PERMISSION_DENIED || code == GRPC_RESOURCE_EXHAUSTED ||
	       code == GRPC_FAILED_PRECONDITION || code == GRPC_UNAUTHENTICATED;
}

static void end_request(struct session *session, const struct answer *answer)
{
	enum job job = session->job;
	gint64 code = answer->code;

	/* The second says that authentication is off. */
	if (!answer->error || (job == JOB_LOGIN && code == GRPC_FAILED_PRECONDITION)) {
		take_answer(session, answer);
	} else if ((code == GRPC_UNAUTHENTICATED || code == GRPC_INVALID_ARGUMENT) &&
		   session->logged_in && !session->token_is_new) {
		session->logged_in = false; /* the token has expired, or the users have changed */
	} else if (job == JOB_WRITE && code == GRPC_NOT_FOUND && !session->lease_is_new) {
		lose_lease(session);
	} else if ((job == JOB_WRITE || job == JOB_GRANT) && is_refusal(code)) {
		/* etcd is full, say. What we read is as good as ever. */
		warn(session, "cannot write to", answer->error);
		session->writes_refused = true;
	} else {
		fail(session, answer->error);
	}
	end_job(session);
}

static void on_progress(void *data)
{
	struct session *session = data;
	const struct http_post *watch = session->watch;

	if (watch && (watch->has_ended || watch->answer.error))
		fail(session,
		     watch->answer.error ? watch->answer.error : "it has closed the watch");
	else if (watch && watch->answer.has_come && session->job == JOB_WATCH)
		end_job(session);
	else if (session->request && session->request->has_ended)
		end_request(session, &session->request->answer);
	advance(session);
}

struct session *session_new(struct b4ns_context *context, const struct etcd_settings *settings)
{
	g_autofree struct session *session = g_new(struct session, 1);

	*session = (struct session){ context, settings, .pause_ms = SHORTEST_PAUSE_MS };
	session->http = http_new(context->loop, settings->files, on_progress, session);
	if (!session->http)
		return NULL;
	session->said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	own_init(&session->own, context, &settings->host);
	session->mirror.own = &session->own;
	leave_member(session);
	directory_watch(context->directory, advance, session);
	after(session, &session->pause, 0, advance);
	return g_steal_pointer(&session);
}

void session_free(struct session *session)
{
	struct http_post *revoke = prepare(session, "lease/revoke", name_lease(session));

	if (session->own.lease && session->checked)
		post_and_wait(revoke, FAREWELL_MS);
	post_free(revoke);
	directory_watch(session->context->directory, NULL, NULL);
	leave_member(session);
	mirror_complete(&session->mirror); /* with nothing, so no service stays */
	own_clear(&session->own);
	http_free(session->http);
	timer_cancel(&session->pause);
	g_hash_table_unref(session->said);
	g_free(session->token);
	g_free(session);
}
