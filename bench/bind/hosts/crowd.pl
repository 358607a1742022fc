# Usage: crowd.pl CONTENDER WORKERS SECONDS
#
# Forks workers that all call as fast as they can, and prints the calls a second, their 95th percentile in nanoseconds, and
# the failures. Only calls that end within the same stretch of time count, after a warm-up in which the workers fault
# their pages in.
use strict;
use warnings;
use Contenders;
use POSIX       ();
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC);

my ( $contender, $workers, $seconds ) = @ARGV;
my $steps = 50;    # of the histogram, for each power of e
require Work if $contender eq 'graft';
pipe( my $reports, my $report ) and pipe( my $starts, my $start ) or die "pipe: $!";

sub work {
    my $digest = Contenders->can($contender)->()->{digest};
    my ( $sum, $failed, @seen ) = ( Digest::MD5::md5($$), 0, (0) x ( 25 * $steps ) );
    $digest->($$);
    syswrite $report, "ready\n";
    sysread $starts, my $from, 8;
    $from = unpack 'd', $from;
    for ( my $began = clock_gettime(CLOCK_MONOTONIC), my $key = "$$" ; $began < $from + $seconds ; ) {
        $failed++ if ( eval { $digest->($key) } // q{} ) ne $sum;
        my $now = clock_gettime(CLOCK_MONOTONIC);
        $seen[ $steps * log 1e9 * ( $now - $began ) ]++ if $now > $from && $now < $from + $seconds;
        $began = $now;
    }
    syswrite $report, "$_ $seen[$_]\n" for grep { $seen[$_] } keys @seen;
    syswrite $report, "failed $failed\n";
    return 1;
}

for ( 1 .. $workers ) {
    next if fork // die "fork: $!";
    eval { work() } or syswrite $report, "$@failed 1\n";
    POSIX::_exit(0);
}
close $report;
for ( 1 .. $workers ) { my $line = <$reports>; die "a worker could not start: $line" if $line ne "ready\n" }
syswrite $start, pack( 'd', clock_gettime(CLOCK_MONOTONIC) + 0.7 ) x $workers;

my ( %seen, $calls );
while ( my $line = <$reports> ) { $seen{$1} += $2 if $line =~ /^(\w+) (\d+)$/ }
1 while wait > 0;
my $failed = delete $seen{failed};
$calls += $_ for values %seen;
my $left = 0.95 * $calls;
for my $step ( sort { $a <=> $b } keys %seen ) {
    next if ( $left -= $seen{$step} ) > 0;
    printf "%.0f %.0f %d\n", $calls / $seconds, exp( ( $step + 0.5 ) / $steps ), $failed;
    last;
}
