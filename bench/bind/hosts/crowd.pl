# Usage: crowd.pl CONTENDER WORKERS
#
# Forks workers, and prints an empty line when they are ready. For each line of input, which has the seconds of a warm-up and
# of a turn, they all call as fast as they can. It then prints the calls a second that ended within the turn, their 95th
# percentile in nanoseconds, the longest of all calls, and the failures.
use strict;
use warnings;
use Contenders;
use List::Util  qw(max sum0);
use POSIX       ();
use Time::HiRes qw(clock_gettime clock_nanosleep CLOCK_MONOTONIC TIMER_ABSTIME);

my ( $contender, $workers ) = @ARGV;
my $steps = 50;    # of the histogram, for each power of e
require Work if $contender eq 'graft';

# Turns start through two pipes in rotation, so that no worker can take another's start. A pipe wakes its readers one
# after another, so they then wait for the same moment. A worker that is late has that counted in its first call.
my ( @starts, @start );
pipe( my $reports, my $report ) and pipe( $starts[0], $start[0] ) and pipe( $starts[1], $start[1] ) or die "pipe: $!";

sub work {
    my $digest = Contenders->can($contender)->()->{digest};
    my ( $key, $sum, @seen ) = ( "$$", Digest::MD5::md5($$), (0) x ( 25 * $steps ) );
    $digest->($key);
    syswrite $report, "ready\n";
    for ( my $turn = 0 ; sysread $starts[ $turn % 2 ], my $times, 24 ; $turn++ ) {
        my ( $began, $from, $to, $failed, $longest ) = ( unpack( 'd3', $times ), 0, 0 );
        clock_nanosleep( CLOCK_MONOTONIC, 1e9 * $began, TIMER_ABSTIME );
        while ( $began < $to ) {
            $failed++ if ( eval { $digest->($key) } // q{} ) ne $sum;
            my $now = clock_gettime(CLOCK_MONOTONIC);
            $seen[ $steps * log 1e9 * ( $now - $began ) ]++ if $now > $from && $now < $to;
            $longest = $now - $began                        if $now - $began > $longest;
            $began   = $now;
        }
        for my $step ( grep { $seen[$_] } keys @seen ) {
            syswrite $report, "$step $seen[$step]\n";
            $seen[$step] = 0;
        }
        syswrite $report, "ended $failed $longest\n";
    }
    return 1;
}

sub gather {
    my ( $seconds, $failed, $longest, $ended, %seen ) = ( shift, 0, 0, 0 );
    while ( $ended < $workers ) {
        my ( $step, $count, $own ) = split q{ }, <$reports> // die "the workers have ended\n";
        if ( $step eq 'ended' ) { ( $failed, $longest, $ended ) = ( $failed + $count, max( $longest, $own ), $ended + 1 ) }
        else                    { $seen{$step} += $count }
    }
    my $calls = sum0 values %seen;
    my $left  = 0.95 * $calls;
    for my $step ( sort { $a <=> $b } keys %seen ) {
        next if ( $left -= $seen{$step} ) > 0;
        return sprintf "%.0f %.0f %.0f %d\n", $calls / $seconds, exp( ( $step + 0.5 ) / $steps ), 1e9 * $longest, $failed;
    }
    die "no call ended within the turn\n";
}

for ( 1 .. $workers ) {
    next if fork // die "fork: $!";
    close $_ for @start, $reports;
    eval { work() } or syswrite $report, $@;
    POSIX::_exit(0);
}
close $report;
for ( 1 .. $workers ) { my $line = <$reports>; die "a worker could not start: $line" if $line ne "ready\n" }
syswrite STDOUT, "\n";

for ( my $turn = 0 ; my $order = readline STDIN ; $turn++ ) {
    my ( $warm_up, $seconds ) = split q{ }, $order;
    my $begin = clock_gettime(CLOCK_MONOTONIC) + 1e-4 * $workers;
    syswrite $start[ $turn % 2 ], pack( 'd3', $begin, $begin + $warm_up, $begin + $warm_up + $seconds ) x $workers;
    syswrite STDOUT,              gather($seconds);
}
close $_ for @start;
1 while wait > 0;
