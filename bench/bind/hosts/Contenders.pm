package Contenders;

# Each contender's way to make the five calls, as subs that take and return the same things.

use strict;
use warnings;
use Digest::MD5 ();
use IO::Socket::INET;
use IO::Socket::UNIX;
use JSON::XS     ();
use MIME::Base64 ();
use Socket       qw(IPPROTO_TCP TCP_NODELAY);
use XSLoader     ();

my @works  = qw(empty digest ackermann bump echo);
my @fields = ( ( map { "n$_" } 0 .. 9 ), ( map { "f$_" } 0 .. 4 ), map { "s$_" } 0 .. 4 );

sub ackermann {
    my ( $m, $n ) = @_;
    no warnings 'recursion';    ## no critic (ProhibitNoWarnings)
    return $m == 0 ? $n + 1 : $n == 0 ? ackermann( $m - 1, 1 ) : ackermann( $m - 1, ackermann( $m, $n - 1 ) );
}

sub perl {
    return {
        empty     => sub { },
        digest    => \&Digest::MD5::md5,
        ackermann => \&ackermann,
        bump      => sub { my %copy = %{ $_[0] }; $copy{n0}++; \%copy },
        echo      => sub { $_[0] },
    };
}

sub subs_of {
    my ($package) = @_;
    return { map { $_ => $package->can($_) } @works };
}

sub graft { return subs_of('Work') }

# Only a process that has not yet forked can load this.
sub xs {
    XSLoader::load('Hand');
    return subs_of('Hand');
}

# A frame is a length and its bytes, in one write, and as a rule one read.
sub kept {
    my ($socket) = @_;
    my $ask = sub {
        syswrite( $socket, pack 'C V/a*', @_ ) or die "write: $!";
        my $reply = q{};
        while ( length $reply < 4 || length $reply < 4 + unpack 'V', $reply ) {
            sysread( $socket, $reply, length $reply ? 1 << 21 : 4096, length $reply ) or die "read: $!";
        }
        return substr $reply, 4;
    };
    my $layout = 'q10 d5 (V/a*)5';
    return {
        empty     => sub { syswrite( $socket, "\0\0\0\0\0" ) && sysread( $socket, my $reply, 4 ) or die "call: $!" },
        digest    => sub { $ask->( 1, $_[0] ) },
        ackermann => sub { unpack 'q', $ask->( 2, pack 'q2', @_ ) },
        bump      => sub { my %out; @out{@fields} = unpack $layout, $ask->( 3, pack $layout, @{ $_[0] }{@fields} ); \%out },
        echo      => sub { $ask->( 4, $_[0] ) },
    };
}

sub unix { return kept( IO::Socket::UNIX->new( $ENV{BENCH_UNIX} ) or die "connect: $!" ) }

sub tcp {
    my $socket = IO::Socket::INET->new( $ENV{BENCH_TCP} ) or die "connect: $!";
    $socket->setsockopt( IPPROTO_TCP, TCP_NODELAY, 1 );
    return kept($socket);
}

sub json {
    my ( $coder, $address ) = ( JSON::XS->new->utf8, Socket::pack_sockaddr_un( $ENV{BENCH_JSON} ) );
    my $ask = sub {
        socket( my $socket, Socket::AF_UNIX, Socket::SOCK_STREAM, 0 ) or die "socket: $!";
        connect( $socket, $address )                                  or die "connect: $!";
        syswrite( $socket, $coder->encode( {@_} ) )                   or die "write: $!";
        my $reply = q{};
        1 while sysread $socket, $reply, 1 << 16, length $reply;
        return $coder->decode($reply);
    };
    return {
        empty     => sub { $ask->( work => 0 ) },
        digest    => sub { MIME::Base64::decode( $ask->( work => 1, text => $_[0] )->{data} ) },
        ackermann => sub { $ask->( work => 2, m => $_[0], n => $_[1] )->{n} },
        bump      => sub { my $out = $ask->( work => 3, record => $_[0] )->{record}; +{ map { lc $_ => $out->{$_} } keys %{$out} } },
        echo      => sub { MIME::Base64::decode( $ask->( work => 4, data => MIME::Base64::encode( $_[0], q{} ) )->{data} ) },
    };
}

1;
