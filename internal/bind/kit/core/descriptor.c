/* Descriptors that the host may close behind our back, and the binding's own files. */
#include "private.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Above the standard three, and the few that supervisors hand down or scripts name. */
enum { LOWEST = 10, HIGH = 200 };

bool graft_keep(graft_descriptor *d, int number) {
    struct stat info;
    if (number >= 0 && number < LOWEST) {
        int low = number;
        number = fcntl(low, F_DUPFD_CLOEXEC, LOWEST);
        close(low);
    }
    if (number < 0 || fstat(number, &info)) return d->kept = false;
    *d = (graft_descriptor){true, number, info.st_dev, info.st_ino};
    return true;
}

bool graft_keep_high(graft_descriptor *d, int number) {
    int high = number < 0 || number >= HIGH ? -1 : fcntl(number, F_DUPFD_CLOEXEC, HIGH);
    if (high >= 0) close(number);
    return graft_keep(d, high < 0 ? number : high);
}

static bool same(const graft_descriptor *d, const struct stat *info) {
    return info->st_dev == d->device && info->st_ino == d->inode;
}

bool graft_still_open(graft_descriptor *d) {
    struct stat info;
    return d->kept = d->kept && !fstat(d->number, &info) && same(d, &info);
}

void graft_close(graft_descriptor *d) {
    if (graft_still_open(d)) close(d->number);
    d->kept = false;
}

int graft_nameless_file(const char *purpose) {
    int number = memfd_create(purpose, MFD_CLOEXEC);
    if (number < 0) number = open("/dev/shm", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (number < 0) number = open("/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    return number;
}

void graft_find(graft_file *f, const char *suffix) {
    Dl_info info;
    char *own = dladdr(graft_name, &info) ? realpath(info.dli_fname, NULL) : NULL;
    int folder = own ? (int)(strrchr(own, '/') - own) : 1;
    if (asprintf(&f->path, "%.*s/%s%s", folder, own ? own : ".", graft_name, suffix) < 0) f->path = "";
    free(own);
    graft_ready(f);
}

bool graft_ready(graft_file *f) {
    return graft_still_open(&f->opened) || graft_keep(&f->opened, open(f->path, O_RDONLY | O_CLOEXEC));
}

bool graft_still_there(const graft_file *f) {
    struct stat info;
    return !stat(f->path, &info) && same(&f->opened, &info);
}
