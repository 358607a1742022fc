/* Finds the sidecar through its door, and starts it when there is none. A service is reached by a named socket instead. */
#include "private.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { MAX_STARTS = 3, CHECK_MS = 20, WELCOME_SECONDS = 60, FORK_WELCOME_SECONDS = 5 };

static graft_door door;
static bool shared;
static char *service; /* the folder of its socket */

void graft_sidecar_import(void) { graft_find(&graft_program, "-sidecar"); }

void graft_share_sidecar(void) {
    const char *folder = secure_getenv("GRAFT_SIDECAR");
    shared = true;
    if (!service && folder && *folder) service = strdup(folder);
    if (!service) graft_open_door(&door);
}

bool graft_shares_sidecar(void) { return shared; }

void graft_sidecar_in_child(void) {
    if (!shared) graft_close_door(&door);
}

static bool send_hello(int through, bool fork, uint64_t owner, const int descriptors[4]) {
    char hello[32 + 8 + 1];
    memcpy(hello, graft_fingerprint, 32);
    memcpy(hello + 32, &owner, 8);
    hello[40] = fork;
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(4 * sizeof(int))];
    } control;
    memset(&control, 0, sizeof control);
    control.header.cmsg_len = CMSG_LEN(4 * sizeof(int));
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), descriptors, 4 * sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){hello, sizeof hello}, .msg_iovlen = 1, .msg_control = &control,
                             .msg_controllen = sizeof control};
    return sendmsg(through, &message, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

#define FAIL(...) (c ? graft_break(c, __VA_ARGS__) : (void)0, false)

static bool call_service(graft_call *c, graft_descriptor *through) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (snprintf(address.sun_path, sizeof address.sun_path, "%s/%s.sock", service, graft_name) >= (int)sizeof address.sun_path)
        return FAIL("GRAFT_SIDECAR is too long for the path of a socket");
    if (graft_keep(through, socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) &&
        !connect(through->number, (struct sockaddr *)&address, sizeof address))
        return true;
    return FAIL("cannot reach the sidecar at %s: %s", address.sun_path, strerror(errno));
}

static bool revive(graft_call *c, int *starts) {
    if (service || graft_door_answers(&door)) return true;
    if (!c || ++*starts > MAX_STARTS) return FAIL("%s ends as soon as it starts; see its output on stderr", graft_program.path);
    int cause = graft_spawn(&door, "-inherited");
    return !cause || FAIL("cannot start %s: %s", graft_program.path, strerror(cause));
}

static bool await_welcome(graft_call *c, int through, graft_greeting *g) {
    int64_t deadline = graft_now() + (c ? WELCOME_SECONDS : FORK_WELCOME_SECONDS) * (int64_t)1000000000;
    bool sent = false;
    for (int starts = 0; graft_now() < deadline;) {
        if (!revive(c, &starts)) return false;
        if (!sent && (sent = send_hello(through, g->fork, g->owner, g->theirs))) {
            close(g->theirs[0]); /* so that the sidecar's death ends the socket */
            g->theirs[0] = -1;
        } else if (!sent && errno != EAGAIN && errno != ETOOMANYREFS) {
            return FAIL("cannot reach the sidecar: %s", strerror(errno));
        }
        if (poll(&(struct pollfd){.fd = g->socket, .events = POLLIN}, 1, CHECK_MS) <= 0) continue;
        char welcome[512] = "";
        ssize_t length = recv(g->socket, welcome, sizeof welcome - 1, MSG_DONTWAIT);
        if ((g->hung_up = length < 8)) return FAIL("the sidecar hung up: it has died, or run out of descriptors");
        if (length > 8) return FAIL("%s", welcome + 8);
        memcpy(&g->owner, welcome, 8);
        return true;
    }
    return FAIL("the sidecar has not answered for %d seconds", WELCOME_SECONDS);
}

bool graft_greet(graft_call *c, graft_greeting *g) {
    graft_descriptor connection = {0};
    bool welcomed = service ? call_service(c, &connection) && await_welcome(c, connection.number, g)
                    : graft_open_door(&door) ? await_welcome(c, door.near.number, g)
                                  : FAIL("cannot make a socket for the sidecar: %s", strerror(errno));
    graft_close(&connection);
    return welcomed;
}
