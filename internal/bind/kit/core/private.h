/* What the files of the core share with each other, and not with the glue. It comes before any other header. */
#ifndef GRAFT_PRIVATE_H
#define GRAFT_PRIVATE_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "core.h"
#include "library.h"

#include <sys/types.h>

#pragma GCC visibility push(hidden)

/* Makes the reply a failure of the binding's own. */
void graft_break(graft_call *c, const char *format, ...) GRAFT_PRINTF(2);

/* mode.c. The lock covers all that is shared by threads, here and in the files below. A fork takes it. */
void graft_lock(void);
void graft_unlock(void);

/* descriptor.c. Daemons close every descriptor that they inherit, after which a number may name some other file. */
typedef struct {
    bool kept;
    int number;
    dev_t device;
    ino_t inode;
} graft_descriptor;

/* Takes number, which may be -1 for a failure. It is moved clear of 0 to 2, which daemons also replace. */
bool graft_keep(graft_descriptor *d, int number);
/* The same, for one that is written to unchecked. It is moved to where a host that has closed it is slow to reuse its number. */
bool graft_keep_high(graft_descriptor *d, int number);
bool graft_still_open(graft_descriptor *d);
void graft_close(graft_descriptor *d);
/* Returns a new file that has no name, or -1. */
int graft_nameless_file(const char *purpose);

/* One of the binding's own files. It is opened at import, so that a deploy that replaces it changes nothing for a running host. */
typedef struct {
    char *path;
    graft_descriptor opened;
} graft_file;

void graft_find(graft_file *f, const char *suffix);
/* Opens it again if it was closed. */
bool graft_ready(graft_file *f);
bool graft_still_there(const graft_file *f);

/* inprocess.c */
enum graft_loading { GRAFT_LOADED, GRAFT_UNSAFE, GRAFT_UNLOADABLE };
void graft_inprocess_import(void);
/* After GRAFT_UNLOADABLE the reply says why. */
enum graft_loading graft_load(graft_call *c);
bool graft_may_load(void);
void graft_inprocess_before_fork(bool may_be_wanted);
void graft_inprocess_after_fork(bool child);

/* signals.c. The first binding to load Go does this for all. Its layout is fixed for good. */
struct graft_signals {
    void (*before_loading)(void);
    void (*preempts_with)(graft_handler);
    void (*after_loading)(void);
};
const struct graft_signals *graft_signals(void);
void graft_signals_in_child(void);
void graft_before_dlsym(void);

/* redirect.c */
typedef struct {
    const char *name;
    void (*to)(void);
} graft_redirection;
/* The list ends with a NULL name. Returns false if nothing has been loaded since the last time. */
bool graft_redirect(const graft_redirection *list);
/* Calls graft_before_dlsym, and then becomes dlsym. */
void graft_watched_dlsym(void);

/* door.c. Hosts reach a process of Go's through a socket pair that they inherit from each other, and that has no name by which
 * anyone else could. They keep its end too, so that whichever of them finds it dead can start another for all. It holds a lock
 * on `life` while it lives, and ends when the last host's end is closed. */
typedef struct {
    graft_descriptor near, far, life;
} graft_door;

extern graft_file graft_program;
bool graft_door_is_open(graft_door *door);
/* Does nothing to one that is open. */
bool graft_open_door(graft_door *door);
void graft_close_door(graft_door *door);
bool graft_door_answers(const graft_door *door);
/* Starts the sidecar's program with one argument. Returns 0 or an errno. */
int graft_spawn(const graft_door *door, const char *argument);

/* ring.c. Makes the ring, so that all that this process forks share one watcher. */
void graft_share_ring(void);

/* stage.c. A data folder that was removed and made again has new files, through which a rollback must still come. */
void graft_follow_new_stage_files(void);

/* sidecar.c */
void graft_sidecar_import(void);
/* Gives this process and all that it forks one sidecar. Without it, each has a private one. */
void graft_share_sidecar(void);
bool graft_shares_sidecar(void);
typedef struct {
    int socket;
    int theirs[4];  /* the socket's other end, which is closed and set to -1 once sent; the memory; the two bells */
    uint64_t owner; /* of this process's handles, or 0; then that of the channel's */
    bool fork;      /* the channel is for a child, which gets a copy of those handles */
    bool hung_up;   /* it failed in a way that another try may mend */
} graft_greeting;
/* Offers the sidecar a channel, and waits for its welcome. Only if c is given does it start one, and say why it failed. */
bool graft_greet(graft_call *c, graft_greeting *g);
void graft_sidecar_in_child(void);

/* channel.c */
void graft_channel_exchange(graft_call *c);
void graft_channel_done(graft_call *c);
bool graft_has_channel(void);
void graft_channels_before_fork(void);
void graft_channels_after_fork(bool child);

/* call.c */
int64_t graft_now(void);

#pragma GCC visibility pop
#endif
