# Reads a JSON list of clients' options and keys, and has the real client set each key to itself.
use strict;
use warnings;
use Cache::Memcached::Fast;
use JSON::PP;

my $jobs = decode_json( do { local $/ = undef; readline \*STDIN } );
for my $job ( @{$jobs} ) {
    my $client = Cache::Memcached::Fast->new( { %{ $job->{options} }, connect_timeout => 60, io_timeout => 60 } );
    my @keys   = map { pack 'H*', $_ } @{ $job->{keys} };
    my @stored = grep { $_ } $client->set_multi( map { [ $_, $_ ] } @keys );
    die 'stored ' . @stored . ' of ' . @keys . " keys\n" if @stored != @keys;
}
