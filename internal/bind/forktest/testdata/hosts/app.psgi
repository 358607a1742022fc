# Uses Go in the master. Answers with the query as Go returns it, the worker, the master and Go's process.
use strict;
use warnings;
use Probe;

Probe::churn();
our $MASTERS_BOX = Probe::new_box(1);

sub {
    my ($request) = @_;
    return [ 200, [], [ join q{ }, Probe::new_box( $request->{QUERY_STRING} )->value, $$, getppid, Probe::pid() ] ];
};
