/* Only an engine knows its containers' names, and the containers that never came to the daemon. */
#include "running.h"

#include "common/cli.h"

#define LIST "ps --no-trunc --format '{{.Ports}}|"
#define PATIENCE_SECONDS "10"

struct engine_cli {
	const char *name;
	const char *mark;    /* in $XDG_RUNTIME_DIR, once the rootless engine has run */
	const char *address; /* a flag that takes the mark, or NULL */
	const char *list;    /* prints a line of "PORTS|ID NAME [IS_INFRA [POD]]" for each */
	const char *opt_in;
};

static const struct engine_cli engines[] = {
	{ "podman", "libpod", NULL, LIST "{{.ID}} {{.Names}} {{.IsInfra}} {{.PodName}}' --pod",
	  "--annotation bypass4netns=true" },
	{ "docker", "docker.sock", "--host=unix://", LIST "{{.ID}} {{.Names}}'",
	  "--runtime=bypass4netns" },
	{ "nerdctl", "containerd-rootless", NULL, LIST "{{.ID}} {{.Names}}'",
	  "--runtime ~/.local/bin/b4ns-runc" },
};

/* Returns what the engine printed, or NULL if it is not in use or has failed. */
static char *ask(const struct engine_cli *engine, const char *words, const char *last)
{
	g_autofree char *mark = g_build_filename(g_get_user_runtime_dir(), engine->mark, NULL);
	g_autofree char *program = g_find_program_in_path(engine->name), *output = NULL;
	g_autofree char *address = g_strconcat(engine->address, mark, NULL);
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	g_auto(GStrv) middle = NULL, argv = NULL;
	int status = -1;

	if (!program || !g_file_test(mark, G_FILE_TEST_EXISTS))
		return NULL;
	g_shell_parse_argv(words, NULL, &middle, NULL);
	g_strv_builder_add_many(builder, "timeout", PATIENCE_SECONDS, program, address, NULL);
	g_strv_builder_addv(builder, (const char **)middle);
	g_strv_builder_add_many(builder, last, NULL);
	argv = g_strv_builder_end(builder);
	g_spawn_sync(NULL, argv, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL,
		     &output, NULL, &status, NULL);
	if (status != 0 && !last)
		cli_say(B4NS_LOG_WARNING,
			"'%s ps' fails or does not answer, so names and containers may be missing",
			engine->name);
	return status == 0 ? g_utf8_make_valid(output, -1) : NULL;
}

static void add_containers(GPtrArray *all, const struct engine_cli *engine)
{
	g_autofree char *output = ask(engine, engine->list, NULL);
	g_auto(GStrv) lines = g_strsplit(output ? output : "", "\n", -1);

	for (GStrv line = lines; *line; line++) {
		size_t ports = strcspn(*line, "|");
		g_auto(GStrv) fields = g_strsplit(*line + ports + ((*line)[ports] != 0), " ", 4);
		guint count = g_strv_length(fields);
		struct running *one;

		if (count < 2)
			continue;
		one = g_new(struct running, 1);
		*one = (struct running){ engine,
					 g_strdup(fields[0]),
					 g_strdup(fields[1]),
					 g_strdup(count > 3 ? fields[3] : ""),
					 count > 2 && g_str_equal(fields[2], "true"),
					 g_strndup(*line, ports) };
		g_ptr_array_add(all, one);
	}
}

const GPtrArray *running_list(void)
{
	static GPtrArray *all;

	if (all)
		return all;
	all = g_ptr_array_new();
	for (size_t i = 0; i < G_N_ELEMENTS(engines); i++)
		add_containers(all, &engines[i]);
	return all;
}

const struct running *running_find_id(const char *id)
{
	const GPtrArray *all = running_list();

	for (guint i = 0; i < all->len; i++)
		if (g_str_equal(((struct running *)all->pdata[i])->id, id))
			return all->pdata[i];
	return NULL;
}

GPtrArray *running_list_called(const char *word)
{
	const GPtrArray *all = running_list();
	g_autoptr(GPtrArray) named = g_ptr_array_new(), numbered = g_ptr_array_new();

	for (guint i = 0; i < all->len; i++) {
		struct running *one = all->pdata[i];

		if (!word || g_str_equal(one->name, word) || g_str_equal(one->pod, word))
			g_ptr_array_add(named, one);
		else if (g_str_has_prefix(one->id, word))
			g_ptr_array_add(numbered, one);
	}
	return g_ptr_array_ref(!named->len && numbered->len == 1 ? numbered : named);
}

bool running_publishes(const struct running *container, unsigned int port)
{
	for (const char *at = container->ports; (at = strstr(at, "->"));) {
		char *rest;
		guint64 first = g_ascii_strtoull(at + strlen("->"), &rest, 10);
		guint64 last = *rest == '-' ? g_ascii_strtoull(rest + 1, &rest, 10) : first;

		if (first <= port && port <= last && g_str_has_prefix(rest, "/tcp"))
			return true;
		at = rest;
	}
	return false;
}

static char *advise(const struct running *container)
{
	const struct engine_cli *engine = container->engine;
	g_autofree char *network = ask(
		engine, "container inspect --format {{.HostConfig.NetworkMode}}", container->id);

	if (!g_strcmp0(network, "host\n"))
		return g_strdup("it is on the host's network, and has the host's speed already");
	if (!g_strcmp0(network, "none\n"))
		return g_strdup("it has no network");
	return g_strdup_printf("to switch it, run 'b4nsctl setup %s' if you have not, "
			       "and create it again with %s",
			       engine->name, engine->opt_in);
}

JsonObject *running_describe_unswitched(const struct running *container)
{
	JsonObject *item = json_object_new();
	g_autofree char *advice = advise(container);

	json_object_set_string_member(item, "engine", container->engine->name);
	json_object_set_string_member(item, "id", container->id);
	json_object_set_string_member(item, "name", container->name);
	json_object_set_string_member(item, "pod", container->pod);
	json_object_set_string_member(item, "advice", advice);
	return item;
}
