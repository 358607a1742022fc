#!/usr/bin/env perl
# Perl's client fills three memcached servers, and Go, called through the binding, looks for every key.
use strict;
use warnings;

use Cache::Memcached::Fast;
use File::Temp 'tempdir';
use POSIX 'WNOHANG';
use Time::HiRes 'sleep';

use Ketama;      # this folder's Go package
use Memcache;    # gomemcache

my @keys   = map { ( "user:$_", "\N{EURO SIGN}:$_" ) } 1 .. 500;
my $parent = $$;
my @started;

local @SIG{qw(INT TERM)} = ( sub { exit 1 } ) x 2;
END { kill TERM => @started if $parent && $$ == $parent }
STDOUT->autoflush(1);

my @addresses = map { start_memcached() } 1 .. 3;
my $row = "%-24s %8s %8s %14s %20s\n";
printf $row, 'Options', 'Perl set', 'Go found', 'in a worker', 'default selector';
show( 'none',               [ 1, 1, 1 ] );
show( 'weights',            [ 1, 2, 3.5 ] );
show( 'ketama',             [ 1, 1, 1 ],   ketama_points => 150 );
show( 'ketama, weights',    [ 1, 2, 3.5 ], ketama_points => 150 );
show( 'ketama, namespace',  [ 1, 1, 1 ],   ketama_points => 150, namespace => 'shop:' );
show( 'ketama, hashed too', [ 1, 1, 1 ],   ketama_points => 150, namespace => 'shop:', hash_namespace => 1 );

sub show {
    my ( $name, $weights, %options ) = @_;

    # The same options configure both clients.
    my $config = { %options, servers => [ map { { address => $addresses[$_], weight => $weights->[$_] } } 0 .. 2 ] };
    my $perl   = Cache::Memcached::Fast->new( { %{$config}, connect_timeout => 30, io_timeout => 30 } );
    my $go     = sub { Ketama::new($config)->client };

    $perl->flush_all;
    my $stored = grep { $perl->set( $keys[$_], $_ ) } keys @keys;

    my $namespace = $options{namespace} // q{};
    my $found     = found( $go->(), $namespace );

    # Go is running in this process by now, as in the master of a prefork server. A worker makes its own client.
    my $in_worker = in_worker( sub { found( $go->(), $namespace ) } );
    printf $row, $name, $stored, $found, $in_worker, found( Memcache::new(@addresses), $namespace );
    die "Go did not find every key\n" if grep { $_ != @keys } $stored, $found, $in_worker;
    return;
}

# Counts the keys for which a Go client gets the value that Perl set.
sub found {
    my ( $client, $namespace ) = @_;
    $client->set_timeout(30);
    my $items = $client->get_multi( [ map { "$namespace$_" } @keys ] );
    return scalar grep { ( $items->{"$namespace$keys[$_]"}{value} // q{} ) eq $_ } keys @keys;
}

# Returns what a sub returns in a forked child.
sub in_worker {
    my ($work) = @_;
    my $pid = open( my $answer, q{-|} ) // die "fork: $!\n";
    if ( !$pid ) {
        print $work->();
        exit;
    }
    my $result = <$answer>;
    close $answer or die "the worker failed with status $?\n";
    return $result;
}

# Starts a server on a free loopback port, and returns its address once it listens.
sub start_memcached {
    my $file = tempdir( CLEANUP => 1 ) . '/port';
    my $pid  = fork // die "fork: $!\n";
    if ( !$pid ) {
        local $ENV{MEMCACHED_PORT_FILENAME} = $file;
        exec qw(memcached -l 127.0.0.1 -p -1 -U 0 -t 1 -u), scalar getpwuid $< or die "memcached: $!\n";
    }
    push @started, $pid;
    until ( -e $file ) {
        die "memcached did not start\n" if waitpid $pid, WNOHANG;
        sleep 0.01;
    }
    open my $ports, '<', $file or die "$file: $!\n";
    my ($port) = <$ports> =~ /(\d+)$/;
    close $ports;
    return "127.0.0.1:$port";
}
