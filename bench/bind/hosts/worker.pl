# Usage: worker.pl CONTENDER
#
# Forks a worker, which checks the contender's answers, prints its own pid and Go's, and then for each line "WORK COUNT"
# makes that many calls and prints their nanoseconds. With graft, the master has used Go before the fork.
use strict;
use warnings;
use Contenders;
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC);

my ($contender) = @ARGV;
if ( $contender eq 'graft' ) {
    require Work;
    Work::empty();
}
if ( my $pid = fork // die "fork: $!" ) {
    waitpid $pid, 0;
    exit( $? != 0 );
}

my ( $empty, $digest, $ackermann, $bump, $echo ) = @{ Contenders->can($contender)->() }{qw(empty digest ackermann bump echo)};
my $text   = 'The quick brown fox';
my $bytes  = pack 'N*', 1 .. 1 << 18;
my $record = { ( map { ( "n$_" => 1000 + $_ ) } 0 .. 9 ), map { ( "f$_" => $_ + 0.5, "s$_" => "field number $_" ) } 0 .. 4 };
my %loops  = (
    empty     => sub { $empty->()                   for 1 .. $_[0] },
    digest    => sub { my $r; $r = $digest->($text)     for 1 .. $_[0] },
    ackermann => sub { my $r; $r = $ackermann->( 3, 4 ) for 1 .. $_[0] },
    bump      => sub { my $r; $r = $bump->($record)     for 1 .. $_[0] },
    echo      => sub { my $r; $r = $echo->($bytes)      for 1 .. $_[0] },
);

my $bumped = $bump->($record);
die "$contender gives a wrong answer\n"
  if $digest->($text) ne Digest::MD5::md5($text)
  || $ackermann->( 3, 4 ) != 125
  || $echo->($bytes) ne $bytes
  || "@{$bumped}{qw(n0 n9 f4 s4)}" ne '1001 1009 4.5 field number 4';

STDOUT->autoflush(1);
print "$$ ", $contender eq 'graft' ? Work::pid() : $$, "\n";
while ( my $line = <STDIN> ) {
    my ( $work, $count ) = split q{ }, $line;
    my $began = clock_gettime(CLOCK_MONOTONIC);
    $loops{$work}->($count);
    printf "%.0f\n", 1e9 * ( clock_gettime(CLOCK_MONOTONIC) - $began );
}
