/* Lets a host keep its signal handlers while Go runs in its process.
 *
 * A handler that was not written with Go in mind breaks it in three ways. The kernel may run it on one of Go's threads, where
 * there is no interpreter. Without SA_ONSTACK it runs on a goroutine's small stack, and overwrites its neighbour. And one for a
 * fault or SIGPIPE displaces Go's own. So from the moment that Go is loaded, the host's handlers are kept in a table, and the
 * kernel (or Go, for the signals that it needs first) is given a relay. The host's later calls of sigaction and signal are
 * redirected to that table, and see no difference. */
#include "private.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A unique symbol is one object across the process, even among libraries that are loaded with RTLD_LOCAL. */
#ifdef __GLIBC__
__asm__(".pushsection .bss\n.balign 8\n.globl graft_process_1\n.type graft_process_1, %gnu_unique_object\n"
        ".size graft_process_1, 64\ngraft_process_1: .zero 64\n.popsection");
#else
struct graft_process graft_process_1;
#endif

enum { MAX_RUNTIMES = 64, HANDLER_STACK = 8 << 20 };

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool starting; /* a runtime, whose handlers are not all known yet */
static pid_t process; /* 0 unless Go has been loaded in it */
static struct sigaction hosts[NSIG];
static graft_handler runtimes[MAX_RUNTIMES]; /* each Go runtime has one handler for all signals */
static atomic_int runtime_count;
static graft_handler screened[NSIG]; /* Go's handler for a fault, behind screen */

/* A signal that is on its way from one of Go's threads to the main one. */
static struct {
    siginfo_t info;
    atomic_bool waiting;
} passed[NSIG];

static void relay(int number, siginfo_t *info, void *context);
static void screen(int number, siginfo_t *info, void *context);

static bool is_function(graft_handler h) { return (uintptr_t)h != (uintptr_t)SIG_DFL && (uintptr_t)h != (uintptr_t)SIG_IGN; }

static bool is_gos(graft_handler h) {
    for (int i = 0; i < runtime_count; i++)
        if (runtimes[i] == h) return true;
    return h == screen;
}

/* Go handles these first, and passes on those that it did not cause. SIGURG is the relay's to share out. */
static bool go_needs(int n) { return n == SIGSEGV || n == SIGBUS || n == SIGFPE || n == SIGPIPE || n == SIGURG; }

static bool is_fault(int n) {
    return n == SIGSEGV || n == SIGBUS || n == SIGFPE || n == SIGILL || n == SIGTRAP || n == SIGSYS || n == SIGABRT;
}

static bool on_go_thread(void) {
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    return !strcmp(name, GRAFT_THREAD_NAME) && syscall(SYS_gettid) != process;
}

static bool sent_to_thread(const siginfo_t *info) { return info->si_code == SI_TKILL && info->si_pid == process; }

static void run(int number, siginfo_t *info, void *context) {
    graft_handler handler = hosts[number].sa_sigaction;
    bool (*defer)(int, void (*)(void)) = graft_process_1.defer;
    if (is_function(handler)) {
        if (hosts[number].sa_flags & SA_RESETHAND) hosts[number].sa_handler = SIG_DFL;
        if (!defer || is_fault(number) || !defer(number, (void (*)(void))handler)) handler(number, info, context);
    } else if (number != SIGURG && number != SIGCHLD && ((uintptr_t)handler == (uintptr_t)SIG_DFL || (is_fault(number) && info->si_code > 0))) {
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        raise(number);
    }
}

/* Go takes a fault that was raised, and not caused, for a crash of its own. Crash reporters end by raising theirs again. */
static void screen(int number, siginfo_t *info, void *context) { (info->si_code > 0 ? screened[number] : relay)(number, info, context); }

static void relay(int number, siginfo_t *info, void *context) {
    int saved = errno;
    if (number == SIGURG) /* each runtime ignores it on a thread that is not its own */
        for (int i = 0; i < runtime_count; i++) runtimes[i](number, info, context);
    if (!is_fault(number) && on_go_thread()) {
        if (number != SIGPIPE && !(number == SIGURG && sent_to_thread(info))) {
            passed[number].info = *info;
            passed[number].waiting = true;
            syscall(SYS_tgkill, process, process, number);
        }
    } else if (sent_to_thread(info) && atomic_exchange(&passed[number].waiting, false)) {
        siginfo_t first = passed[number].info;
        run(number, &first, context);
    } else if (number != SIGURG || !sent_to_thread(info)) {
        run(number, info, context);
    }
    errno = saved;
}

/* Go's threads unblock SIGCHLD, and would drop the one that a host has blocked in order to wait for it. */
static bool awaited(int number) {
    sigset_t blocked;
    return number == SIGCHLD && hosts[number].sa_handler == SIG_DFL && !pthread_sigmask(SIG_BLOCK, NULL, &blocked) &&
           sigismember(&blocked, number);
}

static int install(int number) {
    struct sigaction action = hosts[number];
    if (go_needs(number)) {
        sigfillset(&action.sa_mask);
        action.sa_flags = SA_RESTART;
    } else if (awaited(number)) {
        action.sa_flags |= SA_RESTART;
    } else if (!is_function(action.sa_sigaction)) {
        return sigaction(number, &action, NULL);
    }
    action.sa_sigaction = relay;
    /* A signal that has to be passed on comes to the relay twice, so it is the relay that resets. */
    action.sa_flags = (action.sa_flags & ~(int)SA_RESETHAND) | SA_SIGINFO | SA_ONSTACK;
    return sigaction(number, &action, NULL);
}

static int redirected_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    struct sigaction now;
    /* The child of a vfork shares the table, and not the handlers. */
    if (getpid() != process || (action && is_gos(action->sa_sigaction))) return sigaction(number, action, old);
    if (sigaction(number, NULL, &now)) return -1;
    bool gos = is_gos(now.sa_sigaction);
    struct sigaction before = gos || now.sa_sigaction == relay ? hosts[number] : now;
    if (action) {
        if (action->sa_sigaction != relay) hosts[number] = *action;
        if (!(gos && go_needs(number)) && install(number)) {
            hosts[number] = before;
            return -1;
        }
    }
    if (old) *old = before;
    return 0;
}

typedef void (*plain_handler)(int);

static plain_handler set_plainly(int number, plain_handler handler, int flags) {
    struct sigaction old, action = {.sa_handler = handler, .sa_flags = flags};
    return redirected_sigaction(number, &action, &old) ? SIG_ERR : old.sa_handler;
}

static plain_handler redirected_signal(int number, plain_handler h) { return set_plainly(number, h, SA_RESTART); }

/* What `signal` is in a program that is compiled as strict ISO C. */
static plain_handler redirected_sysv(int number, plain_handler h) { return set_plainly(number, h, (int)SA_RESETHAND | SA_NODEFER); }

/* Go would give the thread 32 KB, and the host's handlers expect a whole stack. */
static void make_room_for_handlers(void) {
    stack_t stack;
    if (syscall(SYS_gettid) != process || sigaltstack(NULL, &stack) || !(stack.ss_flags & SS_DISABLE)) return;
    stack = (stack_t){.ss_size = HANDLER_STACK};
    stack.ss_sp = mmap(NULL, HANDLER_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (stack.ss_sp != MAP_FAILED) sigaltstack(&stack, NULL);
}

/* Takes into the table what was set without redirection. */
static void adopt(int number) {
    struct sigaction now;
    if (sigaction(number, NULL, &now) || now.sa_sigaction == relay || is_gos(now.sa_sigaction)) return;
    hosts[number] = now;
    if (go_needs(number) || awaited(number) || is_function(now.sa_sigaction)) install(number);
}

static void replace(int number, graft_handler wanted, graft_handler if_present) {
    struct sigaction now;
    if (sigaction(number, NULL, &now) || now.sa_sigaction != if_present) return;
    now.sa_sigaction = wanted;
    sigaction(number, &now, NULL);
}

static const int screened_faults[] = {SIGSEGV, SIGBUS, SIGFPE};
enum { SCREENED_COUNT = sizeof screened_faults / sizeof *screened_faults };

static const graft_redirection redirections[] = {
    {"sigaction", (void (*)(void))redirected_sigaction},
    {"signal", (void (*)(void))redirected_signal},
    {"__sysv_signal", (void (*)(void))redirected_sysv},
    {"dlsym", graft_watched_dlsym},
    {0},
};

/* An interpreter looks up a module's entry as soon as it has loaded it, and so before that can set a handler. */
__attribute__((used)) void graft_before_dlsym(void) {
    int saved = errno;
    if (process && !starting && graft_redirect(redirections))
        for (int number = 1; number < NSIG; number++)
            if (!go_needs(number) && !is_fault(number)) adopt(number); /* those might be another Go library's */
    errno = saved;
}

static void before_loading(void) {
    pthread_mutex_lock(&loading);
    starting = true;
    process = getpid();
    graft_redirect(redirections);
    make_room_for_handlers();
    for (int number = 1; number < NSIG; number++) adopt(number);
    /* A new runtime passes on to the handler that it finds. */
    for (const int *n = screened_faults; n < screened_faults + SCREENED_COUNT; n++) replace(*n, screened[*n], screen);
}

static void preempts_with(graft_handler handler) {
    if (runtime_count == MAX_RUNTIMES || is_gos(handler)) return;
    runtimes[runtime_count] = handler;
    runtime_count++;
}

static void after_loading(void) {
    for (const int *n = screened_faults; runtime_count && n < screened_faults + SCREENED_COUNT; n++)
        replace(*n, screen, screened[*n] = runtimes[runtime_count - 1]);
    starting = false;
    pthread_mutex_unlock(&loading);
}

const struct graft_signals *graft_signals(void) {
    static const struct graft_signals own = {before_loading, preempts_with, after_loading};
    const struct graft_signals *first = NULL;
    return atomic_compare_exchange_strong(&graft_process_1.signals, &first, &own) ? &own : first;
}

/* Every runtime is dead in a child, and its handlers would swallow signals. The host gets its own back. */
void graft_signals_in_child(void) {
    if (!process) return;
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;
        if (!sigaction(number, NULL, &now) && (now.sa_sigaction == relay || is_gos(now.sa_sigaction)))
            sigaction(number, &hosts[number], NULL);
        passed[number].waiting = false;
    }
    process = 0;
    runtime_count = 0;
}
