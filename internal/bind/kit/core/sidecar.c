/* Finds the sidecar, and starts it when there is none.
 *
 * Hosts reach it through a door: a socket pair that they inherit from each other, and that has no name by which anyone else
 * could. They keep the sidecar's end too, so that whichever of them finds it dead can start another for all. It holds a lock
 * while it lives, and ends when the last host's end is closed. A service is reached by a named socket in place of all this. */
#include "private.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_STARTS = 3, CHECK_MS = 20, WELCOME_SECONDS = 60, FORK_WELCOME_SECONDS = 5 };
enum { CHILD_DOOR = 3, CHILD_LOCK, CHILD_PROGRAM, CHILD_REPORT, CHILD_UNUSED };

static graft_file program;
static graft_descriptor door, far_end, life;
static bool shared;
static char *service; /* the folder of its socket */

void graft_sidecar_import(void) { graft_find(&program, "-sidecar"); }

static void close_door(void) {
    graft_close(&door);
    graft_close(&far_end);
    graft_close(&life);
}

static bool open_door(void) {
    int ends[2];
    if (graft_still_open(&door) && graft_still_open(&far_end) && graft_still_open(&life)) return true;
    close_door();
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)) return false;
    bool near = graft_keep(&door, ends[0]), far = graft_keep(&far_end, ends[1]);
    return near && far && graft_keep(&life, graft_nameless_file("graft-sidecar"));
}

void graft_share_sidecar(void) {
    const char *folder = secure_getenv("GRAFT_SIDECAR");
    shared = true;
    if (!service && folder && *folder) service = strdup(folder);
    if (!service) open_door();
}

bool graft_shares_sidecar(void) { return shared; }

void graft_sidecar_in_child(void) {
    if (!shared) close_door();
}

static bool alive(void) {
    struct flock held = {.l_type = F_WRLCK};
    return !fcntl(life.number, F_GETLK, &held) && held.l_type != F_UNLCK;
}

/* A fork that runs nobody's handlers, and of which the host gets no SIGCHLD. The child may only make system calls. */
static pid_t quiet_fork(void) { return (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0); }

static void close_from(int first) {
    struct rlimit limit;
#ifdef SYS_close_range
    if (!syscall(SYS_close_range, first, ~0u, 0)) return;
#endif
    if (getrlimit(RLIMIT_NOFILE, &limit)) return;
    for (rlim_t number = (rlim_t)first; number < limit.rlim_cur && number < 1 << 20; number++) close((int)number);
}

/* The sidecar keeps the host's stdout and stderr, and nothing else: no listener, no terminal, no signal settings. */
static _Noreturn void become_sidecar(int report, bool by_path) {
    char *arguments[] = {program.path, "-inherited", NULL};
    struct flock held = {.l_type = F_WRLCK};
    sigset_t none;
    setsid();
    dup2(far_end.number, CHILD_DOOR);
    dup2(life.number, CHILD_LOCK);
    dup3(program.opened.number, CHILD_PROGRAM, O_CLOEXEC);
    dup3(report, CHILD_REPORT, O_CLOEXEC);
    close_from(CHILD_UNUSED);
    close(0);
    open("/dev/null", O_RDONLY);
    if (fcntl(CHILD_LOCK, F_SETLK, &held)) _exit(0); /* another host was quicker */
    for (int number = 1; number < NSIG; number++) sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (by_path) execve(program.path, arguments, environ);
    syscall(SYS_execveat, CHILD_PROGRAM, "", arguments, environ, AT_EMPTY_PATH);
    int cause = errno;
    _exit(write(CHILD_REPORT, &cause, sizeof cause) < 0 ? 126 : 127);
}

/* Returns 0 or an errno. The sidecar is a grandchild, so that a master's wait never sees it. */
static int spawn(void) {
    int ends[2], cause = 0, status = 0;
    graft_descriptor report;
    sigset_t all, before;
    if (!graft_ready(&program) || pipe2(ends, O_CLOEXEC)) return errno;
    bool by_path = graft_still_there(&program);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t between = graft_keep(&report, ends[1]) ? quiet_fork() : -1;
    if (between == 0) {
        pid_t sidecar = quiet_fork();
        if (sidecar == 0) become_sidecar(report.number, by_path);
        _exit(sidecar < 0 ? errno : 0);
    }
    if (between < 0) cause = errno;
    graft_close(&report);
    if (between > 0 && waitpid(between, &status, __WALL) == between && WIFEXITED(status)) cause = WEXITSTATUS(status);
    if (!cause && read(ends[0], &cause, sizeof cause) < 0) cause = errno;
    close(ends[0]);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return cause;
}

static bool send_hello(int through, bool fork, uint64_t owner, const int descriptors[3]) {
    char hello[32 + 8 + 1];
    memcpy(hello, graft_fingerprint, 32);
    memcpy(hello + 32, &owner, 8);
    hello[40] = fork;
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(3 * sizeof(int))];
    } control;
    memset(&control, 0, sizeof control);
    control.header.cmsg_len = CMSG_LEN(3 * sizeof(int));
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), descriptors, 3 * sizeof(int));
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
    if (service || alive()) return true;
    if (!c || ++*starts > MAX_STARTS) return FAIL("%s ends as soon as it starts; see its output on stderr", program.path);
    int cause = spawn();
    return !cause || FAIL("cannot start %s: %s", program.path, strerror(cause));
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
                    : open_door() ? await_welcome(c, door.number, g)
                                  : FAIL("cannot make a socket for the sidecar: %s", strerror(errno));
    graft_close(&connection);
    return welcomed;
}
