/* A host that does what the test tells it to, a line at a time. See host_linux_test.go. */
#define _GNU_SOURCE
#include "probe.h"
#ifdef TWIN
#include "twin.h"
#endif

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static struct sockaddr_un address = {.sun_family = AF_UNIX};
static int test, kept;
static probe_box *boxes[64];
static graft_context context;
static volatile sig_atomic_t caught[NSIG];
static sem_t holding;

static void call_test(void) {
    test = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(test, (struct sockaddr *)&address, sizeof address)) abort();
    dprintf(test, "%d\n", getpid());
}

static pid_t new_process(void) {
    pid_t pid = fork();
    if (pid == 0) {
        close(test);
        call_test();
    }
    return pid;
}

static int fork_back(void *data, int64_t *pid) { return (void)data, *pid = new_process(), 0; }

static int status_of(pid_t pid) {
    int status = -1;
    waitpid(pid, &status, 0);
    return status;
}

static bool round_trip(int64_t n) {
    probe_box *box;
    int64_t value = -1;
    if (!probe_new_box(n, &box)) probe_box_value(box, &value);
    probe_box_free(box);
    return value == n;
}

static int forks(int count) {
    int good = 0;
    for (int i = 0; i < count; i++) {
        probe_box *box;
        int64_t value = -1;
        probe_new_box(i, &box);
        pid_t pid = fork();
        if (pid == 0) _exit(!round_trip(i));
        good += status_of(pid) == 0 && !probe_box_value(box, &value) && value == i;
        probe_box_free(box);
    }
    return good;
}

/* Returns the generations that used Go in their own process, before one had to use a sidecar. */
static int generations(void) {
    for (int n = 0; n < 250; n++) {
        if (!round_trip(n)) _exit(0);
        if (strcmp(probe_graft_mode(), "inprocess")) _exit(n);
        pid_t pid = fork();
        int status = pid ? WEXITSTATUS(status_of(pid)) : 0;
        if (pid && n == 0) return status;
        if (pid) _exit(status);
    }
    _exit(0);
}

static void *work(void *good) {
    for (int i = 0; i < 200; i++)
        if (!round_trip((intptr_t)good + i)) return NULL;
    return good;
}

static void *fork_and_work(void *good) { return forks(5) == 5 ? work(good) : NULL; }

/* The child's only thread is this one, and it ends by returning. */
static void *fork_and_return(void *good) {
    pid_t pid = round_trip(1) ? fork() : -1;
    if (pid == 0 && !round_trip(2)) _exit(1);
    return pid > 0 && status_of(pid) == 0 ? good : NULL;
}

static int threads(int count, void *(*run)(void *)) {
    pthread_t ids[count];
    int good = 0;
    for (int i = 0; i < count; i++) pthread_create(&ids[i], NULL, run, (void *)(intptr_t)(i + 1));
    for (int i = 0; i < count; i++) {
        void *result;
        good += !pthread_join(ids[i], &result) && result;
    }
    return good;
}

static int hold(struct dl_phdr_info *info, size_t size, void *data) {
    (void)info, (void)size, (void)data;
    for (sem_post(&holding);;) pause();
    return 0;
}

static void *hold_loader(void *data) { return dl_iterate_phdr(hold, data), NULL; }

static int idle_thread(void) {
    pthread_t id;
    sem_init(&holding, 0, 0);
    return pthread_create(&id, NULL, hold_loader, NULL) || sem_wait(&holding);
}

/* It needs more stack than a goroutine has, and counts only what comes to the host's thread. */
static void count_signal(int number) {
    volatile char room[16 << 10];
    for (size_t i = 0; i < sizeof room; i++) room[i] = 1;
    if (syscall(SYS_gettid) != getpid()) _exit(99);
    caught[number]++;
}

static void cancel(int number) { context.cancelled = number; }

static void die_of(int number) {
    signal(number, SIG_DFL);
    raise(number);
}

static int wait_for(int number, bool now) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return now ? sigwaitinfo(&set, NULL) : sigprocmask(SIG_BLOCK, &set, NULL);
}

static int break_stderr(void) {
    int ends[2];
    return pipe(ends) || dup2(ends[1], 2) < 0 || close(ends[0]);
}

/* A seccomp filter, with the kernel's numbers because musl has none of its headers. */
static int forbid_memfd(void) {
    enum { LOAD = 0x20, IF_EQUAL = 0x15, RETURN = 0x06, FAIL = 0x50000, ALLOW = 0x7fff0000, FILTER = 2 };
    struct step { uint16_t code; uint8_t yes, no; uint32_t value; } steps[] = {
        {LOAD, 0, 0, 0}, {IF_EQUAL, 0, 1, SYS_memfd_create}, {RETURN, 0, 0, FAIL | ENOSYS}, {RETURN, 0, 0, ALLOW}};
    struct { unsigned short length; struct step *steps; } program = {4, steps};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, FILTER, &program);
}

static int echo(size_t length, int64_t *echoed) {
    char *text = memset(malloc(length), 'x', length);
    graft_string back;
    int status = probe_echo((graft_string){text, length}, &back);
    *echoed = !status && !memcmp(back.data, text, length) ? (int64_t)back.length : -1;
    probe_string_free(&back);
    free(text);
    return status;
}

#define ON(word) if (!strcmp(name, word))
/* Each leaves its answer in *n or *text, and returns the binding's status. */
#define HOST(word, answer) ON(word) return *n = (answer), GRAFT_OK

static int obey_host(const char *name, char **words, int64_t *n) {
    int a = atoi(words[0]), b = atoi(words[1]);
    HOST("fork", new_process());
    HOST("wait", status_of(a));
    HOST("forks", forks(a));
    HOST("generations", generations());
    HOST("threads", threads(a, work));
    HOST("forking_threads", threads(a, fork_and_work));
    HOST("returning_thread", threads(1, fork_and_return));
    HOST("idle_thread", idle_thread());
    HOST("set", setenv(words[0], words[1], 1));
    HOST("has", getenv(words[0]) != NULL);
    HOST("catch", signal(a, count_signal) == SIG_ERR);
    HOST("caught", caught[a]);
    HOST("throw", signal(a, cancel) == SIG_ERR);
    HOST("mask", wait_for(a, false));
    HOST("take", wait_for(a, true));
    HOST("become", setuid((uid_t)a));
    HOST("catch_faults", signal(SIGSEGV, die_of) == SIG_ERR);
    HOST("crash", *(volatile int *)(intptr_t)(a + 8));
    HOST("load", ((int (*)(int))dlsym(dlopen(words[0], RTLD_LAZY), "late_catch"))(b));
    HOST("break_stderr", break_stderr());
    HOST("forbid_memfd", forbid_memfd());
    ON("exit") {
        while (kept) probe_box_free(boxes[--kept]);
        exit(0);
    }
    else ON("drop") while (kept) probe_box_free(boxes[--kept]);
    else ON("open") while (b--) *n += open(words[0], O_RDWR) >= 0;
    else ON("close_all") for (int number = 3; number < 4096; number++) *n += number != test && !close(number);
    else abort();
    return GRAFT_OK;
}

static int obey(const char *name, char **words, int64_t *n, graft_string *text) {
    int a = atoi(words[0]), b = atoi(words[1]);
    HOST("graft_live_handles", probe_graft_live_handles());
    ON("graft_set_mode") return probe_graft_set_mode(words[0]);
    ON("pid") return probe_pid(n);
    ON("uid") return probe_uid(n);
    ON("next") return probe_next(n);
    ON("echo") return echo((size_t)a, n);
    ON("at_init") return probe_at_init(text);
    ON("random") return probe_random(text);
    ON("setenv") return probe_setenv(graft_str(words[0]), graft_str(words[1]));
    ON("churn") return probe_churn();
    ON("hurry") return probe_hurry();
    ON("profile") return probe_profile();
    ON("preempt") return probe_preempt();
    ON("compute") return probe_compute(a, b, (bool *)n);
    ON("signal_own_thread") return probe_signal_own_thread(a);
    ON("fault") return probe_fault(n);
    ON("break_pipe") return probe_break_pipe();
    ON("terminate") return probe_terminate(text);
    ON("interrupt") return context.cancelled = 0, probe_interrupt(&context, a, b);
    ON("waiting") return probe_waiting(n);
    ON("cancelled") return probe_cancelled(n);
    ON("block") return probe_block(a, b);
    ON("unblock") return probe_unblock();
    ON("die") return probe_die(graft_str(words[0]));
    ON("fork_in_callback") return probe_apply((probe_to_int_func){.call = fork_back}, n);
    ON("log") return probe_log(graft_str(words[0]));
    ON("listen") return probe_listen(n);
    ON("unlisten") return probe_unlisten();
    ON("keep") return probe_new_box(a, &boxes[kept++]);
    ON("value") return probe_box_value(boxes[kept - 1], n);
    ON("boxes") return probe_boxes(n);
    ON("goroutines") return probe_goroutines(n);
#ifdef TWIN
    ON("twin") {
        name = words[0];
        ON("pid") return twin_pid(n);
        ON("next") return twin_next(n);
        ON("preempt") return twin_preempt();
        ON("fault") return *n = twin_fault(n) == GRAFT_PANIC, GRAFT_OK;
    }
#endif
    return obey_host(name, words, n);
}

#ifdef __SANITIZE_ADDRESS__
/* The sanitizer's allocator does not lock itself for a fork, so a child would hang if a thread of Go's were starting then. */
static void await_quiet(void) {
    for (int tries = 0, quiet = 0; quiet < 2 && tries < 2000; tries++, usleep(500)) {
        int running = 0;
        DIR *tasks = opendir("/proc/self/task");
        for (struct dirent *e; tasks && (e = readdir(tasks));) {
            char path[300], stat[128] = "";
            snprintf(path, sizeof path, "/proc/self/task/%s/stat", e->d_name);
            int file = *e->d_name == '.' ? -1 : open(path, O_RDONLY);
            if (file < 0) continue;
            running += read(file, stat, sizeof stat - 1) > 0 && !strstr(stat, ") S ");
            close(file);
        }
        if (tasks) closedir(tasks);
        quiet = running > 1 ? 0 : quiet + 1;
    }
}
#endif

int main(int count, char **arguments) {
    char line[512];
#ifdef __SANITIZE_ADDRESS__
    pthread_atfork(await_quiet, NULL, NULL);
#endif
    snprintf(address.sun_path, sizeof address.sun_path, "%s", arguments[count - 1]);
    call_test();
    for (ssize_t length; (length = read(test, line, sizeof line - 1)) > 0;) {
        line[length] = 0;
        char *name = strtok(line, " \n"), *words[2];
        for (int i = 0; i < 2; i++) words[i] = strtok(NULL, " \n") ?: "";
        int64_t n = 0;
        graft_string text = {0};
        if (!strcmp(name, "graft_mode")) dprintf(test, "%s\n", probe_graft_mode());
        else if (obey(name, words, &n, &text)) dprintf(test, "error: %s\n", probe_error_message());
        else if (text.data) dprintf(test, "%s\n", text.data);
        else if (n || strcmp(name, "fork")) dprintf(test, "%lld\n", (long long)n);
        probe_string_free(&text);
    }
}
