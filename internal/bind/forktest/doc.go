// Package forktest holds bindings to their promises about processes: fork, threads, signals, and the life of a sidecar.
//
// It has only tests. They bind testdata/probe, and drive real hosts in C, Perl and Python (testdata/hosts), which obey the
// same commands, so that a case is written once and runs in every language and mode.
package forktest
