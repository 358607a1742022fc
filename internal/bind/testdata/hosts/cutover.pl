# With `shapes`, asserts what is Perl's own. Otherwise it answers lines of "KEY A B".
use strict;
use warnings;
use B ();
use Fixture;
use Test::More;

sub serve {
    my ($effect) = @_;
    my $ran;
    my $remainder = Fixture::cutover(
        'sums',
        go        => 'remainder',
        effect    => $effect,
        key       => sub { $_[0] =~ tr/-//dr },
        arguments => sub { @_[ 1, 2 ] },
        legacy    => sub { $ran++; local $@ = 'stale'; $_[2] or die 'division by zero'; $_[1] % $_[2] },
    );
    exit( wait && $? != 0 ) if fork;
    STDOUT->autoflush(1);
    while ( my $line = <STDIN> ) {    ## no critic (ProhibitExplicitStdin)
        $ran = 0;
        my $answer = eval { $remainder->( split q{ }, $line ) }
          // ( ref $@ ? 'panic' : $@ =~ /^division by zero at \S+cutover.pl/ ? 'zero' : $@ =~ s/ at .*//sr );
        print "$answer $ran\n";
    }
    return;
}

sub cut { my ( $go, $legacy, @more ) = @_; return Fixture::cutover( 'sums', go => $go, effect => 'none', legacy => $legacy, @more ) }
sub cents   { my ($bill) = @_; return map { 2 * $_ } @{ $bill->{cents} } }
sub doubled { my ($bill) = @_; return { who => $bill->{who}, cents => [ cents($bill) ] } }
sub My::Error::new { my ( $class, %fields ) = @_; return bless {%fields}, $class }
sub My::Error::message { my ($self) = @_; return $self->{message} }

sub shapes {
    my $bill = bless { who => "\x{e9}", cents => [ 1, 2 ], other => 1 }, 'Account';
    my $want = { who => "\x{e9}", cents => [ 2, 4 ] };
    my $list = cut( 'doubled_cents', \&cents, shape => 'list' );
    local $@ = 'earlier';
    is_deeply( cut( 'doubled', \&doubled )->($bill), $want );
    is_deeply( [ 0, $list->($bill), scalar $list->($bill) ], [ 0, 2, 4, 2 ] );
    is( $@, 'earlier' );
    is_deeply( { cut( 'doubled', sub { %{ doubled(@_) } }, shape => 'hash' )->($bill) }, $want );
    is( ref cut( 'doubled', sub { bless doubled(@_), 'Account' }, shape => 'Account' )->($bill), 'Account' );
    my $raising = cut( 'remainder', sub { die My::Error->new( message => 'division by zero' ) }, raises => { 'Fixture::ErrZero' => 'My::Error' } );
    is( eval { $raising->( 1, 0 ) } // ref $@, 'My::Error' );
    like( eval { cut( 'doubled', \&doubled, efect => 1 ) } // $@, qr/no option efect at \S+cutover.pl/ );
    like( eval { cut( 'absent',  \&doubled ) }             // $@, qr/must name a function/ );
    my ( $turns, %sizes ) = ( 0, a => 1, b => 2, c => 3 );
    my $count = cut( 'count_keys', sub { 3 } );
    while ( each %sizes ) { last if $count->( \%sizes ) != 3 || ++$turns > 9 }
    is( $turns, 3 );
    cut( 'doubled', \&doubled )->( my $numbered = { who => 42, cents => [] } );
    ok( !( B::svref_2object( \$numbered->{who} )->FLAGS & B::SVp_POK ) );
    if ( $ENV{GRAFT_CUTOVER} ) {
        like( eval { my $r = cut( 'remainder', sub { die 'must be at least 5' } )->( 1, 0 ) } // $@, qr/"must be at least 5"/ );
        like( eval { my $r = cut( 'doubled', sub { bless doubled(@_), 'main' } )->($bill) } // $@, qr/expected plain data, not main/ );
        like( eval { my @r = cut( 'doubled_cents', \&cents )->($bill) }             // $@, qr/2 values, where Go has 1/ );
        like( eval { my $r = cut( 'doubled', sub { +{ who => 1 } } )->($bill) }     // $@, qr/it has no "cents"/ );
    }
    elsif ( $ENV{LEGACY_ANSWERS} ) {
        my ( $changed, @seen ) = (1);
        my $nosy = cut( 'remainder', sub { push @seen, wantarray // 'void', ( caller 0 )[2]; $_[0]++; return ( 7, 8 ) } );
        my @got  = ( $nosy->( $changed, 2 ), scalar $nosy->( $changed, 2 ), do { $nosy->( $changed, 2 ); __LINE__ } );
        is_deeply( [ $changed, @got[ 0 .. 2 ], @seen ], [ 4, 7, 8, 8, map { ( $_, $got[3] ) } 1, q{}, 'void' ] );
    }
    return done_testing;
}

$ARGV[0] eq 'shapes' ? shapes() : serve(@ARGV);
