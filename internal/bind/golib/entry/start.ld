/* Takes Go's constructor out of the list that the loader runs, so that library.c can call it with a block of its own. */
SECTIONS {
  .graft_start : { HIDDEN(graft_go_start = .); KEEP(*go.o(.init_array)) }
} INSERT BEFORE .init_array;
