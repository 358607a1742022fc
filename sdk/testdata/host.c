/* The C host of TestAClientWorksAndPollsAcrossFork. */
#include <assert.h>
#include <graft_flags.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static graft_flags_client client;
static const graft_flags_string_value_map none;

static bool enabled(const char *flag) {
    bool on;
    assert(graft_flags_client_enabled(&client, graft_str(flag), graft_str("ann"), none, &on) == GRAFT_OK);
    return on;
}

static void await_later(void) {
    for (alarm(120); !enabled("later");) usleep(10000);
}

int main(int count, char **arguments) {
    assert(count == 3);
    client = (graft_flags_client){.datafile = graft_str(arguments[1]), .events = graft_str(arguments[2]), .poll = 0.02};
    graft_string names[] = {graft_str("country"), graft_str("age")};
    graft_value values[] = {{GRAFT_IS_STRING, {.string = graft_str("NO")}}, {GRAFT_IS_INT, {.integer = 33}}};
    graft_flags_decision d;
    assert(graft_flags_client_decide(&client, graft_str("greeting"), graft_str("bob"), (graft_flags_string_value_map){names, values, 2}, &d) == GRAFT_OK);
    assert(d.enabled && !strcmp(d.rule.data, "adults") && d.variables.length == 5);
    graft_flags_decision_free(&d);

    if (fork() == 0) {
        char next[4096];
        assert(enabled("staff"));
        snprintf(next, sizeof next, "%s.next", arguments[1]);
        assert(!rename(next, arguments[1]));
        await_later();
        assert(graft_flags_client_track(&client, graft_str("bought"), graft_str("ann"), none, none) == GRAFT_OK);
        return graft_flags_client_close(&client);
    }
    int status;
    assert(wait(&status) > 0 && status == 0);
    await_later();
    puts("ok");
    return graft_flags_client_close(&client);
}
