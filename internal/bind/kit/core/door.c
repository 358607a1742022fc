/* Starts a sidecar or a watcher, and tells whether it lives. */
#include "private.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHILD_DOOR = 3, CHILD_LOCK, CHILD_PROGRAM, CHILD_REPORT, CHILD_UNUSED };

graft_file graft_program;

bool graft_door_is_open(graft_door *door) {
    return graft_still_open(&door->near) && graft_still_open(&door->far) && graft_still_open(&door->life);
}

void graft_close_door(graft_door *door) {
    graft_close(&door->near);
    graft_close(&door->far);
    graft_close(&door->life);
}

bool graft_open_door(graft_door *door) {
    int ends[2];
    if (graft_door_is_open(door)) return true;
    graft_close_door(door);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)) return false;
    bool near = graft_keep(&door->near, ends[0]), far = graft_keep(&door->far, ends[1]);
    return near && far && graft_keep(&door->life, graft_nameless_file("graft-sidecar"));
}

bool graft_door_answers(const graft_door *door) {
    struct flock held = {.l_type = F_WRLCK};
    return !fcntl(door->life.number, F_GETLK, &held) && held.l_type != F_UNLCK;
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

/* Not setsid, since Linux may give each session an equal share of the cores. A sidecar that weighs as much as all its workers
 * breaks in on each of them, and a crowd then makes a third of the calls. */
static void leave_terminal(void) {
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (terminal >= 0) {
        ioctl(terminal, TIOCNOTTY);
        close(terminal);
    }
    setpgid(0, 0);
}

/* The sidecar keeps the host's stdout and stderr, and nothing else: no listener, no terminal, no signal settings. */
static _Noreturn void become_sidecar(const graft_door *door, const char *argument, int report, bool by_path) {
    char *arguments[] = {graft_program.path, (char *)argument, NULL};
    struct flock held = {.l_type = F_WRLCK};
    sigset_t none;
    leave_terminal();
    dup2(door->far.number, CHILD_DOOR);
    dup2(door->life.number, CHILD_LOCK);
    dup3(graft_program.opened.number, CHILD_PROGRAM, O_CLOEXEC);
    dup3(report, CHILD_REPORT, O_CLOEXEC);
    close_from(CHILD_UNUSED);
    close(0);
    open("/dev/null", O_RDONLY);
    if (fcntl(CHILD_LOCK, F_SETLK, &held)) _exit(0); /* another host was quicker */
    for (int number = 1; number < NSIG; number++) sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (by_path) execve(graft_program.path, arguments, environ);
    syscall(SYS_execveat, CHILD_PROGRAM, "", arguments, environ, AT_EMPTY_PATH);
    int cause = errno;
    _exit(write(CHILD_REPORT, &cause, sizeof cause) < 0 ? 126 : 127);
}

/* The sidecar is a grandchild, so that a master's wait never sees it. */
int graft_spawn(const graft_door *door, const char *argument) {
    int ends[2], cause = 0, status = 0;
    graft_descriptor report;
    sigset_t all, before;
    if (!graft_ready(&graft_program) || pipe2(ends, O_CLOEXEC)) return errno;
    bool by_path = graft_still_there(&graft_program);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t between = graft_keep(&report, ends[1]) ? quiet_fork() : -1;
    if (between == 0) {
        pid_t sidecar = quiet_fork();
        if (sidecar == 0) become_sidecar(door, argument, report.number, by_path);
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
