/* Finds the stage that a gateway publishes. It is mapped, so reading it is one load, and it stays when the gateway stops. */
#include "private.h"
#include "ring.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { LOOK_NS = 500000000 };

static const graft_published always_legacy = {.state = GRAFT_AT_LEGACY}, unpublished = {.state = GRAFT_UNPUBLISHED},
                             checking = {.state = GRAFT_CHECKING};
static graft_cut *cuts;

static bool is_mapped(const graft_cut *cut) { return cut->published->version; }

/* Maps the file unless the cut has that very one. An earlier one stays mapped, since another thread may be reading it. */
static void map_stage(graft_cut *cut) {
    char path[PATH_MAX];
    struct stat info;
    snprintf(path, sizeof path, "%s/%s.stage", cut->folder, cut->name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    bool wanted = !fstat(file, &info) && info.st_size >= (off_t)sizeof unpublished &&
                  !(is_mapped(cut) && info.st_dev == cut->device && info.st_ino == cut->inode);
    graft_published *p = wanted ? mmap(NULL, sizeof *p, PROT_READ, MAP_SHARED, file, 0) : MAP_FAILED;
    close(file);
    if (p == MAP_FAILED) return;
    if (memcmp(p->magic, "GRFT", 4) || p->version != 1) {
        munmap(p, sizeof *p);
        return;
    }
    cut->device = info.st_dev;
    cut->inode = info.st_ino;
    cut->published = p;
}

void graft_follow_new_stage_files(void) {
    graft_lock();
    for (graft_cut *cut = cuts; cut; cut = cut->next)
        if (is_mapped(cut)) map_stage(cut);
    graft_unlock();
}

/* Until graft has first run with the migration, legacy answers and this looks twice a second. */
enum graft_stage graft_look_for_stage(graft_cut *cut) {
    struct timespec coarse;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &coarse);
    int64_t now = coarse.tv_sec * (int64_t)1000000000 + coarse.tv_nsec, last = cut->looked;
    if ((last && now - last < LOOK_NS) || !atomic_compare_exchange_strong(&cut->looked, &last, now)) return GRAFT_AT_LEGACY;
    int saved = errno;
    map_stage(cut);
    errno = saved;
    return is_mapped(cut) ? (uint8_t)cut->published->state : GRAFT_AT_LEGACY;
}

/* The path is made absolute, since hosts change their folder. */
static char *find_folder(void) {
    const char *data = secure_getenv("GRAFT_DATA");
    char here[PATH_MAX] = "", *folder;
    if (!data || !*data || (*data != '/' && !getcwd(here, sizeof here))) return NULL;
    return asprintf(&folder, "%s%s%s/functions", here, *here ? "/" : "", data) < 0 ? NULL : folder;
}

static bool same_folder(const char *a, const char *b) { return a && b ? !strcmp(a, b) : a == b; }

static graft_cut *add(graft_cut *made) {
    graft_lock();
    graft_cut *cut = cuts;
    while (cut && !(cut->function == made->function && cut->writes == made->writes && !strcmp(cut->name, made->name) &&
                    same_folder(cut->folder, made->folder) && (cut->published == &checking) == (made->published == &checking)))
        cut = cut->next;
    if (cut) {
        free(made->folder);
        free(made);
    } else {
        made->next = cuts;
        cut = cuts = made;
    }
    graft_unlock();
    return cut;
}

graft_cut *graft_cut_open(const char *migration, const graft_function *f, bool writes, const char **problem) {
    const char *setting = secure_getenv("GRAFT_CUTOVER"), *where = secure_getenv("GRAFT_SHADOW");
    size_t length = strlen(migration);
    bool checks = setting && *setting;
    bool misplaced = where && *where && strcmp(where, "inprocess") && strcmp(where, "sidecar");
    graft_cut *cut = NULL;
    *problem = !f->cuttable                            ? "a function that takes or returns a handle, a callback or an iterator cannot be cut over"
               : !length || length >= sizeof cut->name ? "a migration's name has 1 to 127 characters"
               : strchr(migration, '/')                ? "a migration's name has no /"
               : checks && strcmp(setting, "check")    ? "GRAFT_CUTOVER must be `check`, or not set"
               : misplaced                             ? "GRAFT_SHADOW must be inprocess or sidecar"
               : !(cut = calloc(1, sizeof *cut))       ? "out of memory"
                                                       : NULL;
    if (*problem) return NULL;
    memcpy(cut->name, migration, length);
    cut->function = f;
    cut->writes = writes;
    cut->folder = find_folder();
    /* A write runs once even in a test. */
    cut->published = checks ? (writes ? &always_legacy : &checking) : cut->folder ? &unpublished : &always_legacy;
    cut = add(cut);
    if (checks || !cut->folder) return cut;
    /* Now, so that workers share a watcher and no caller waits for it to start. */
    enum graft_stage stage = graft_stage_of(cut);
    if ((stage == GRAFT_AT_SHADOW || stage == GRAFT_AT_SHARE) && !graft_shadows_here()) graft_ring_entry(cut, graft_now());
    else graft_share_ring();
    return cut;
}
