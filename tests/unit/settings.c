/* A config's settings as text, and the stored state. Neither needs a context or a network. */
#include "model/settings.h"

#include "model/state.h"
#include "sys/fd.h"

static char *random_line(void)
{
	static const char *const choices[] = { "strict=always",	    "strict=never",
					       "udp=all",	    "switch=false",
					       "default-deny=true", "host-clients=container" };
	int a = g_test_rand_int_range(1, 127), b = g_test_rand_int_range(1, 10);

	switch (g_test_rand_int_range(0, 6)) {
	case 0:
		return g_strdup_printf("deny=%d.%d.0.0/16:%d-9000", a, b, a);
	case 1:
		return g_strdup_printf("allow=[fd00:%x::/32]:%d, 10.%d.0.1", a, b, a);
	case 2:
		return g_strdup_printf("ignore=%d.0.0.0/8", a);
	case 3:
		return g_strdup_printf("address=10.0.0.%d", b);
	case 4:
		return g_strdup_printf("service=10.96.0.1:443=10.0.0.%d:80,10.0.1.%d:80", a, b);
	default:
		return g_strdup(choices[a % (int)G_N_ELEMENTS(choices)]);
	}
}

static void parse_line(struct settings *change, const struct settings *base, const char *line)
{
	g_auto(GStrv) pair = g_strsplit(line, "=", 2);

	g_assert_null(settings_parse(change, base, NULL, pair[0], pair[1]));
}

/* The stored text grows by each change, and a resume reads it whole. Both must come to the same. */
static void test_changes_add_up(void)
{
	for (int round = 0; round < 200; round++) {
		g_autoptr(GString) stored = g_string_new(NULL);
		g_autofree char *before = NULL, *after = NULL;
		g_auto(settings_t) running;
		g_auto(settings_t) resumed;
		g_auto(settings_t) nothing;
		g_auto(GStrv) lines = NULL;

		settings_init(&running);
		settings_init(&resumed);
		settings_init(&nothing);
		for (int i = 0; i < 30; i++) {
			g_autofree char *line = random_line(), *text = NULL;
			g_auto(settings_t) change;

			settings_init(&change);
			parse_line(&change, &running, line);
			settings_merge(&running, &change);
			text = settings_serialize(&change);
			g_string_append(stored, text);
		}
		lines = g_strsplit(stored->str, "\n", -1);
		for (GStrv line = lines; **line; line++)
			parse_line(&resumed, &nothing, *line);
		before = settings_serialize(&running);
		after = settings_serialize(&resumed);
		g_assert_cmpstr(before, ==, after);
		g_assert_cmpint(running.has_denial, ==,
				strstr(before, "\ndeny=") || g_str_has_prefix(before, "deny="));
	}
}

static void test_state_of_version_1(void)
{
	auto_fd fd = -1;
	struct state *state = state_map(&fd);

	/* There, each of these bytes said that an option had been used. */
	memset(state->options_used, 1,
	       offsetof(struct state, uplink) - offsetof(struct state, options_used));
	state->version = 1;
	state->has_switched = true;
	state->uplink.ifindex = 7;
	state_write_settings(fd, state_write_settings(fd, 0, "deny=10.0.0.0/8\n"), "udp=true\n");
	state_unmap(state);

	state = state_map(&fd);
	g_assert_true(state->version == STATE_VERSION && state->has_pinned &&
		      state->uplink.ifindex == 7);
	g_assert_true(!state->has_landlock && !state->refusing_layers &&
		      state->options_used[3][15] == 0xff);
	g_autofree char *text = state_read_settings(fd);
	g_assert_cmpstr(text, ==, "deny=10.0.0.0/8\nudp=true\n");
	state_unmap(state);
}

static void test_other_states_are_refused(void)
{
	auto_fd fd = -1;
	struct state *state = state_map(&fd);

	state->layout++;
	g_assert_true(!state_map(&fd) && errno == EPROTO);
	state->layout--;
	state->version++;
	g_assert_true(!state_map(&fd) && errno == EPROTO);
	state_unmap(state);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/settings/changes", test_changes_add_up);
	g_test_add_func("/state/version-1", test_state_of_version_1);
	g_test_add_func("/state/refused", test_other_states_are_refused);
	return g_test_run();
}
