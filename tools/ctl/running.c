/* Only an engine knows its containers' names, and the containers that never came to the daemon. */
#include "running.h"

#include "common/cli.h"
#include "notes.h"
#include "setup.h"
#include "system.h"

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

static const struct engine_cli *find_engine(const char *name)
{
	const struct engine_cli *engine = engines;

	while (!g_str_equal(engine->name, name))
		engine++;
	return engine;
}

GStrvBuilder *running_begin_command(const char *name)
{
	const struct engine_cli *engine = find_engine(name);
	g_autofree char *address =
		g_strconcat(engine->address, g_get_user_runtime_dir(), "/", engine->mark, NULL);
	GStrvBuilder *builder = g_strv_builder_new();

	system_add_words(builder, PATH(name, address));
	return builder;
}

char *running_get_opt_in(const char *name)
{
	GString *flag = g_string_new(find_engine(name)->opt_in);

	flag->str[strcspn(flag->str, " =")] = '=';
	g_string_replace(flag, "~", g_get_home_dir(), 1);
	return g_string_free(flag, FALSE);
}

bool running_is_up(const char *name)
{
	g_autofree char *mark =
		g_build_filename(g_get_user_runtime_dir(), find_engine(name)->mark, NULL);

	return g_file_test(mark, G_FILE_TEST_EXISTS);
}

/* Returns what the engine printed, or NULL if it is not in use or has failed. */
static char *ask(const struct engine_cli *engine, const char *words, const char *last)
{
	g_autofree char *program = g_find_program_in_path(engine->name), *output = NULL;
	g_autoptr(GStrvBuilder) first = running_begin_command(engine->name),
				builder = g_strv_builder_new();
	g_auto(GStrv) command = g_strv_builder_end(first);
	g_auto(GStrv) middle = NULL, argv = NULL;
	int status = -1;

	if (!program || !running_is_up(engine->name))
		return NULL;
	g_shell_parse_argv(words, NULL, &middle, NULL);
	system_add_words(builder, PATH("timeout", PATIENCE_SECONDS));
	system_add_words(builder, (const char *const *)command);
	system_add_words(builder, (const char *const *)middle);
	system_add_words(builder, PATH(last));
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
	/* Podman reads the annotations at each start, whereas the others keep a container's
	 * runtime. */
	bool is_podman = g_str_equal(engine->name, "podman"), always;
	bool is_set_up = setup_is_done(engine->name, &always);
	g_autofree char *annotations =
		is_podman ? ask(engine, "container inspect --format {{.Config.Annotations}}",
				container->id) :
			    NULL;
	bool has_asked =
		annotations && g_regex_match_simple("[[ ]bypass4netns[.:]", annotations, 0, 0);
	g_autofree char *setup =
		is_set_up ? g_strdup("") :
			    g_strdup_printf("run 'b4nsctl setup %s', and ", engine->name);
	char *note;

	if (!g_strcmp0(network, "host\n"))
		return g_strdup("it is on the host's network, and has the host's speed already");
	if (!g_strcmp0(network, "none\n"))
		return g_strdup("it has no network");
	if ((note = notes_get(container->id)))
		return note;
	if (is_podman && (has_asked || (is_set_up && always)))
		return g_strdup_printf("it started without our hook; to switch it, %srestart it",
				       setup);
	return g_strdup_printf("to switch it, %screate it again with %s", setup, engine->opt_in);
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
