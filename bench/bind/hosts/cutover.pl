# Usage: cutover.pl GO_FUNCTION
#
# A worker as worker.pl is, for a sub that is being cut over and for what it is measured against.
use strict;
use warnings;
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC);
use Work;

my $legacy = sub { $_[0] + $_[1] };
my %subs   = (
    empty   => sub { },
    legacy  => $legacy,
    go      => \&Work::add,
    wrapped => Work::cutover( 'sums', go => $ARGV[0], legacy => $legacy, effect => 'none', key => sub { $_[0] } ),
);
if ( my $pid = fork // die "fork: $!" ) {
    waitpid $pid, 0;
    exit( $? != 0 );
}
die "a wrong answer\n" if $subs{wrapped}->( 20, 22 ) != 42;
STDOUT->autoflush(1);
print "$$ $$\n";
while ( my $line = <STDIN> ) {    ## no critic (ProhibitExplicitStdin)
    my ( $work, $count ) = split q{ }, $line;
    my ( $sub, $began, $r ) = ( $subs{$work}, clock_gettime(CLOCK_MONOTONIC) );
    if ($sub) { $r = $sub->( 20, 22 ) for 1 .. $count }
    else      { $r = 42 for 1 .. $count }
    printf "%.0f\n", 1e9 * ( clock_gettime(CLOCK_MONOTONIC) - $began );
}
