# A host that does what the test tells it to, a line at a time. See host_linux_test.go.
use strict;
use warnings;
use threads;
use Config;
use IO::Socket::UNIX;
use POSIX ();
use Probe;
use Twin;

## no critic (RequireLocalizedPunctuationVars)

my ( $test, @boxes, %caught );
my @names = split q{ }, $Config{sig_name};

sub call_test {
    $test = IO::Socket::UNIX->new( Peer => $ARGV[0] ) or die "$ARGV[0]: $!\n";
    print {$test} "$$\n";
    return;
}

sub new_process {
    my $pid = fork // die "fork: $!\n";
    call_test() if !$pid;
    return $pid;
}

sub status_of {
    my ($pid) = @_;
    waitpid $pid, 0;
    return $?;
}

sub forks {
    my ($count) = @_;
    return scalar grep {
        my $box = Probe::new_box($_);
        my $pid = fork // die "fork: $!\n";
        POSIX::_exit( Probe::new_box($_)->value == $_ ? 0 : 1 ) if !$pid;
        status_of($pid) == 0 && $box->value == $_;
    } 1 .. $count;
}

sub work {
    my ($n) = @_;
    return 200 == grep { Probe::new_box( $n + $_ )->value == $n + $_ } 1 .. 200;
}

sub in_threads {
    my ($count) = @_;
    return scalar grep { $_->join } map { scalar threads->create( \&work, $_ ) } 1 .. $count;
}

my %commands = (
    fork             => \&new_process,
    wait             => \&status_of,
    forks            => \&forks,
    threads          => \&in_threads,
    exit             => sub { exit 0 },
    idle_thread      => sub { threads->create( sub { sleep 600 } )->detach },
    keep             => sub { push @boxes, Probe::new_box(@_) },
    value            => sub { $boxes[-1]->value },
    drop             => sub { @boxes = () },
    echo             => sub { length Probe::echo( 'x' x $_[0] ) },
    fork_in_callback => sub { Probe::apply( \&new_process ) },
    set              => sub { $0 = 'worker ' x 1000; $ENV{ $_[0] } = $_[1] },
    catch            => sub { my ($n) = @_; $SIG{ $names[$n] } = sub { $caught{$n}++ } },
    caught           => sub { $caught{ $_[0] } // 0 },
    throw            => sub { $SIG{ $names[ $_[0] ] } = sub { die "thrown\n" } },
    throw_at_once    => sub { POSIX::sigaction( $_[0], POSIX::SigAction->new( sub { die "thrown\n" } ) ) },
    ignore_briefly   => sub { local $SIG{PIPE} = 'IGNORE'; 1 },
    close_all        => sub { POSIX::close($_) for grep { $_ != fileno $test } 3 .. 4095 },
    open             => sub { scalar map { POSIX::open( $_[0], POSIX::O_RDWR ) } 1 .. $_[1] },
    become           => sub { POSIX::setuid( $_[0] ) },
    catch_faults     => sub { $SIG{SEGV} = sub { $SIG{SEGV} = 'DEFAULT'; kill SEGV => $$ } },
    crash            => sub { unpack 'p', pack 'J', 8 },
);

call_test();
while ( my ( $name, @arguments ) = split q{ }, readline($test) // q{} ) {
    my $module = 'Probe';
    ( $module, $name, @arguments ) = ( 'Twin', @arguments ) if $name eq 'twin';
    my $answer;
    eval { $answer = ( $commands{$name} // $module->can($name) )->(@arguments); 1 } or $answer = "error: $@";
    next if $name eq 'fork' && !$answer;
    print {$test} ( $answer // q{} ) =~ tr/\n/ /r, "\n";
}
