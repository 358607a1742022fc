#!/usr/bin/env plackup
# The secret part of shop.py, behind the habits of lenient frameworks: each reading of the path is tried.
use strict;
use warnings;
use Plack::Request;

sub resolved {
    my ($path) = @_;
    my @kept;
    for my $segment ( split m{/}xms, $path ) {
        if    ( $segment eq q{..} )          { pop @kept }
        elsif ( $segment !~ m{\A[.]?\z}xms ) { push @kept, $segment }
    }
    return q{/} . join q{/}, @kept;
}

sub {
    my ($env) = @_;
    my $request = Plack::Request->new($env);
    my $path    = $env->{HTTP_X_ORIGINAL_URL} // $env->{PATH_INFO};
    my $loose   = lc( $path =~ s{;[^/]*}{}gxmsr =~ tr{\\}{/}r );
    my $method  = uc( $env->{HTTP_X_HTTP_METHOD_OVERRIDE} // $request->parameters->{_method} // $request->method );
    my $secret  = grep { m{\A/admin(?:[./]|$)}xms || $_ eq '/orders' && $method eq 'DELETE' } $path, resolved($path), resolved($loose);
    return [ 200, [], [ ( $secret ? 'SECRET ' : 'open ' ) . ( $env->{HTTP_X_USER} // q{} ) ] ];
};
