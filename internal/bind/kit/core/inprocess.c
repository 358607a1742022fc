/* Loads Go into the host.
 *
 * A forked child has none of Go's threads, so it never enters the runtime that it inherited. Loading the same file again
 * would return that dead runtime; a copy of the file is a different object to the loader, and starts a new one. */
#include "private.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { ENDING_NS = 250000000 };

void (*_Atomic graft_enter)(graft_frame *);

static graft_file original;
static const struct graft_library *live;
static bool spent;                /* the original is a dead runtime in this process */
static graft_descriptor own_copy; /* what this process loads in its place, shared with its siblings */
static graft_descriptor spare;    /* the children's own_copy. It is empty until one of them needs it. */
static bool forking_with_threads;

#if defined(__GLIBC__) && (defined(__x86_64__) || defined(__aarch64__))
static bool unsafe = false;
#else
static bool unsafe = true; /* Go's thread-local storage cannot be loaded late, or redirect.c does not know the machine */
#endif

void graft_inprocess_import(void) { graft_find(&original, "-go.so"); }

bool graft_may_load(void) { return !unsafe; }

/* Returns false for a thread that is Go's, or has ended. */
static bool is_hosts(int tasks, const char *id, bool *asleep) {
    char path[64], text[64] = "";
    snprintf(path, sizeof path, "%.20s/stat", id);
    int file = openat(tasks, path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return errno != ENOENT && errno != ESRCH;
    bool ended = read(file, text, sizeof text - 1) < 0 && errno == ESRCH;
    close(file);
    *asleep = strstr(text, ") S ");
    return !ended && !strstr(text, " (" GRAFT_THREAD_NAME ") ");
}

/* Returns the oldest of the host's other threads, 0 if there is none, or -1 if that cannot be told. */
static long other_thread(bool *asleep) {
    int tasks = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (tasks < 0) return -1;
    long self = syscall(SYS_gettid), found = 0;
    _Alignas(8) char entries[2048];
    for (long length; !found && (length = syscall(SYS_getdents64, tasks, entries, sizeof entries)) > 0;) {
        struct entry { uint64_t inode, next; uint16_t size; uint8_t type; char name[]; } *e;
        for (long at = 0; !found && at < length; at += e->size) {
            e = (struct entry *)(entries + at);
            long id = atol(e->name);
            if (id && id != self && is_hosts(tasks, e->name, asleep)) found = id;
        }
    }
    close(tasks);
    return found;
}

/* Another thread of the host's may hold the dynamic loader's lock at a fork, and the child would wait for it for ever.
 * gunicorn joins its thread before each fork, but Python's join returns before the thread has ended. So a running thread is
 * given a moment. Once one has outlasted that, the host is taken to have threads that compute, and is not delayed again. */
static bool host_has_threads(void) {
    extern char __libc_single_threaded __attribute__((weak, visibility("default")));
    static bool outlasted;
    if (&__libc_single_threaded && __libc_single_threaded) return false;
    for (int64_t deadline = graft_now() + ENDING_NS;; nanosleep(&(struct timespec){0, 200000}, NULL)) {
        bool asleep = false;
        long other = other_thread(&asleep);
        if (other <= 0 || asleep || outlasted || (outlasted = graft_now() > deadline)) return other;
    }
}

static bool new_copy(graft_descriptor *d) {
    return graft_keep(d, memfd_create(graft_name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
}

void graft_inprocess_before_fork(bool may_be_wanted) {
    forking_with_threads = may_be_wanted && !unsafe && host_has_threads();
    if (!live) return;
    if (!graft_still_open(&spare)) new_copy(&spare);
    live->before_fork();
}

void graft_inprocess_after_fork(bool child) {
    if (live) live->after_fork(child);
    if (!child) return;
    unsafe |= forking_with_threads;
    if (!live) return;
    graft_enter = NULL;
    live = NULL;
    spent = true;
    graft_close(&own_copy);
    own_copy = spare;
    spare.kept = false;
}

/* Siblings take turns, and the seal says that one of them has finished. */
static bool fill(int copy) {
    struct flock turn = {.l_type = F_WRLCK};
    while (fcntl(copy, F_SETLKW, &turn))
        if (errno != EINTR) return false;
    bool full = fcntl(copy, F_GET_SEALS) & F_SEAL_SHRINK;
    if (!full && lseek(copy, 0, SEEK_SET) == 0) {
        ssize_t sent;
        for (off_t at = 0; (sent = sendfile(copy, original.opened.number, &at, 1 << 30)) > 0 || (sent < 0 && errno == EINTR);) {}
        full = sent == 0 && !fcntl(copy, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW);
    }
    turn.l_type = F_UNLCK;
    fcntl(copy, F_SETLK, &turn);
    return full;
}

/* The loader knows an object by its name before its file, so a name that a dead runtime has had would return that. The pid
 * makes it rare, and asking makes it impossible. */
static void *open_anew(const char *name) {
    return dlopen(name, RTLD_NOW | RTLD_NOLOAD) ? NULL : dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

static void *open_descriptor(int number) {
    char pid[16] = "", name[64];
    if (readlink("/proc/self", pid, sizeof pid - 1) < 0) return NULL;
    snprintf(name, sizeof name, "/proc/%s/fd/%d", pid, number);
    return open_anew(name);
}

static void *open_library(void) {
    void *library = NULL;
    if (!spent) library = graft_still_there(&original) ? open_anew(original.path) : open_descriptor(original.opened.number);
    if (!library && (graft_still_open(&own_copy) || new_copy(&own_copy)) && fill(own_copy.number))
        library = open_descriptor(own_copy.number);
    return library;
}

/* Go reads the block that the kernel gave the process, which misses later variables, is blanked when Perl sets $0, and would
 * give all forked siblings the same random seed. This makes a new one, which Go keeps. */
static char **start_block(void) {
    static const unsigned long passed[] = {AT_PAGESZ, AT_HWCAP, AT_HWCAP2, AT_SYSINFO_EHDR, AT_SECURE};
    static char seed[16], name[256];
    size_t variables = 0, text = 0, count = sizeof passed / sizeof *passed;
    for (; environ && environ[variables]; variables++) text += strlen(environ[variables]) + 1;
    size_t pointers = 2 + variables + 1 + 2 * (count + 2);
    char **block = mmap(NULL, pointers * sizeof *block + text, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED || getrandom(seed, sizeof seed, 0) != sizeof seed) return NULL;

    char **at = block, *copy = (char *)(block + pointers);
    snprintf(name, sizeof name, "%s", program_invocation_name);
    *at = name;
    at += 2;
    for (size_t i = 0; i < variables; i++) copy = stpcpy(*at++ = copy, environ[i]) + 1;
    unsigned long *auxiliary = (unsigned long *)(at + 1);
    for (size_t i = 0; i < count; i++) {
        *auxiliary++ = passed[i];
        *auxiliary++ = getauxval(passed[i]);
    }
    *auxiliary++ = AT_RANDOM;
    *auxiliary = (unsigned long)seed;
    return block;
}

/* Go's start raises the limit on descriptors, and unblocks signals on the thread that calls it. Both are the host's. */
static void start(const struct graft_library *library, char **block, const struct graft_signals *signals) {
    struct rlimit descriptors;
    sigset_t blocked;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);

    library->start(block, signals->preempts_with);
    graft_call first;
    graft_begin(&first, GRAFT_OP_COUNT);
    library->enter(&first.frame); /* returns when the packages have been initialised */

    if (sigismember(&blocked, SIGCHLD)) {
        sigemptyset(&blocked);
        sigaddset(&blocked, SIGCHLD);
        pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    }
    setrlimit(RLIMIT_NOFILE, &descriptors);
}

enum graft_loading graft_load(graft_call *c) {
    if (unsafe) return GRAFT_UNSAFE;
    if (!graft_ready(&original)) {
        graft_break(c, "cannot open %s: %s", original.path, strerror(errno));
        return GRAFT_UNLOADABLE;
    }
    const struct graft_signals *signals = graft_signals();
    signals->before_loading();
    void *opened = open_library();
    const struct graft_library *library = opened ? dlsym(opened, "graft_library") : NULL;
    enum graft_loading outcome = GRAFT_UNSAFE; /* as with no memfd, no /proc, or no static TLS left */
    char **block;
    if (library && strcmp(library->fingerprint, graft_fingerprint)) {
        graft_break(c, "%s has the fingerprint %.32s and this binding has %s: install both from one run of graft bind",
                    original.path, library->fingerprint, graft_fingerprint);
        outcome = GRAFT_UNLOADABLE;
        dlclose(opened);
    } else if (library && (block = start_block())) {
        start(live = library, block, signals);
        graft_enter = (void (*)(graft_frame *))library->enter;
        outcome = GRAFT_LOADED;
    }
    signals->after_loading();
    unsafe = outcome == GRAFT_UNSAFE;
    return outcome;
}
