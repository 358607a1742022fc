# A PSGI application with the same endpoints as app.py.
use strict;
use warnings;
use Plack::Middleware::Head;
use Plack::Request;

my $app = sub {
    my ($env) = @_;
    my @headers = ( 'Content-Type' => 'text/plain', 'x-pEER' => $env->{REMOTE_PORT} || 0 );
    if ( $env->{PATH_INFO} eq '/stream' ) {
        return sub {
            my $writer = shift->( [ 200, \@headers ] );
            $writer->write($_) for qw(one two three);
            $writer->close;
        };
    }
    my $body = $env->{PATH_INFO} eq '/echo' ? Plack::Request->new($env)->content : $env->{REQUEST_URI};
    return [ 200, [ @headers, 'Content-Length' => length $body ], [$body] ];
};

Plack::Middleware::Head->wrap($app);
