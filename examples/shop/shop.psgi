# A shop with two routes that share one pricing function. /price moves to Go as a route. /checkout stays in Perl, and only
# the function under it moves.
use strict;
use warnings;
use JSON::PP;
use Plack::Request;
use Pricing;

sub total {
    my ($order) = @_;
    die "the order is empty\n" if !$order->{quantity};
    my $total = $order->{cents} * $order->{quantity};
    return $total - $total % 5;
}

my $total = Pricing::cutover(
    'prices',
    go     => $ENV{SHOP_PORT} // 'draft',
    legacy => \&total,
    effect => 'none',
    key    => sub { $_[0]{user} },
);

my %routes = (
    '/price'    => sub { +{ total => total(@_) } },
    '/checkout' => sub { +{ charged => $total->(@_), user => $_[0]{user} } },
);

my $app = sub {
    my $request = Plack::Request->new(shift);
    my $route   = $routes{ $request->path } or return [ 404, [], [] ];
    my %order   = ( user => $request->header('X-User') // q{}, map { $_ => 0 + ( $request->param($_) // 0 ) } qw(cents quantity) );
    my $reply   = eval { $route->( \%order ) };
    my $body    = encode_json( $reply // { error => $@ =~ s/( at .*)?\n\z//sr } );
    return [ $reply ? 200 : 400, [ 'Content-Type' => 'application/json' ], [$body] ];
};
