/* A library that is loaded after Go has started, and sets a handler that knows nothing of Go. */
#define _GNU_SOURCE
#include <signal.h>
#include <unistd.h>

static void handle(int number) {
    (void)number;
    _exit(gettid() == getpid() ? 0 : 1);
}

int late_catch(int number) { return sigaction(number, &(struct sigaction){.sa_handler = handle}, NULL); }
