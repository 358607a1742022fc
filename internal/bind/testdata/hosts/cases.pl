# The fixture's assertions in Perl. cases.py and cases.c have the same cases.
use strict;
use warnings;
use utf8;
use threads;
use Carp qw(confess);
use Math::BigInt;
use POSIX ();
use Storable ();
use Time::Piece;

use Awkward;
use Fixture qw(:all);
use Units;

local $SIG{__WARN__} = sub { confess "warning: @_" };
local $| = 1;

sub shown {
    my ($value) = @_;
    return 'undef' if !defined $value;
    return '[' . join( ',', map { shown($_) } @{$value} ) . ']' if ref $value eq 'ARRAY';
    return '{' . join( ',', map { "$_:" . shown( $value->{$_} ) } sort keys %{$value} ) . '}' if ref $value eq 'HASH';
    return qq{"$value"};
}

sub same {
    my ( $got, $wanted ) = map { shown($_) } @_;
    return $got eq $wanted || confess "got $got, wanted $wanted";
}

sub caught : prototype(&) {
    my ($code) = @_;
    return eval { $code->(); 1 } ? confess('nothing was thrown') : $@;
}

sub throws : prototype(&$;$) {
    my ( $code, $text, $class ) = @_;
    my $error = &caught($code);
    return index( $error, $text ) >= 0 && ( !$class || $error->isa($class) ) || confess "got $error, wanted $text";
}

my @cases = (
    memory => sub {
        my $churn = sub {
            for ( 1 .. shift ) {
                Fixture::Counter->new;
                text('some text');
                eval { fail('typed') };
            }
            open my $statm, '<', '/proc/self/statm' or confess $!;
            return [ heap(), ( split q{ }, <$statm> )[1] * POSIX::sysconf( POSIX::_SC_PAGESIZE() ) ];
        };
        my ( $before, $after ) = map { $churn->($_) } $ENV{ROUNDS} / 5, $ENV{ROUNDS};
        confess "@$before grew to @$after" if $after->[0] - $before->[0] > 1 << 20 || $after->[1] - $before->[1] > 8 << 20;
    },
    constants => sub {
        same [ ANSWER, LOWEST, HIGHEST ], [ 42, '-9223372036854775808', '18446744073709551615' ];
        same [ RATIO, ENABLED, GREETING, PAUSE, motto() ], [ 2.5, 1, qq{héllo "\$x" \@y\\\n}, 1.5, 'festina lente' ];
        same Fixture::graft_mode(), $ENV{GRAFT_MODE};
    },
    numbers => sub {
        for my $bits ( 8, 16, 32, 64 ) {
            my $half = Math::BigInt->new(2)**( $bits - 1 );
            for ( [ 'int', -$half, $half ], [ 'uint', 0, 2 * $half ] ) {
                my ( $name, $low, $end ) = @{$_};
                my $echo = Fixture->can("$name$bits");
                same [ $echo->("$low"), $echo->( $end - 1 ) ], [ $low, $end - 1 ];
                for my $outside ( $low - 1, $end ) {
                    throws { $echo->($outside) } "argument v: $outside is out of range";
                }
            }
        }
        same uint64( ~0 ), ~0;
        throws { uint64( 2**64 ) } 'argument v: 18446744073709551616 is out of range';
        my $used = '12abc';
        { no warnings 'numeric'; my $number = $used + 0 }
        for my $bad ( '12abc', $used, 1.5, undef, q{}, [] ) {
            throws { int_($bad) } 'Fixture::int_: argument v: expected an integer';
        }
        same [ not_(1), not_(0), float32(1.5), float64(0.1), float64('-Inf'), float64('NaN') ], [ q{}, 1, 1.5, 0.1, '-Inf', 'NaN' ];
        throws { float32(1e39) } 'out of range for float32';
    },
    strings => sub {
        same text($_), $_ for q{}, "a\0b", 'é☃😀', 'é' x 5000;
        my $text = "\xe9";
        same hex_($text), 'c3a9';
        utf8::upgrade($text);
        same [ hex_($text), bytes($text) ], [ 'c3a9', "\xe9" ];
        same [ text( Math::BigInt->new(7) ), text(12), 'ab' =~ /(b)/ && text($1) ], [ 7, 12, 'b' ];
        same hex_( broken() ), '61ffedb280c3a9';
        throws { text( bless {}, 'Plain' ) } 'argument v: expected a string, not a reference';
    },
    binary => sub {
        same bytes( "\0" x $_ ), "\0" x $_ for 0, 1, 2040, 2048, 4095, 4096;
        my ( $big, $before ) = ( pack( 'C*', 0 .. 255 ) x ( 1 << 17 ), allocated() );
        same [ bytes($big) eq $big, allocated() - $before < 33 << 20 ], [ 1, 1 ];
        same reverse_("ab\0d"), "d\0ba";
        throws { reverse_('abc') } 'expected 4 bytes, not 3';
        throws { bytes('☃') } 'encode it first';
    },
    containers => sub {
        same nils( undef, undef, undef, undef ), 'true true true true';
        same nils( q{},   [],    {},    0 ),     'false false false false';
        same [ bytes(undef), words(q{}), words('a b') ], [ q{}, [], [qw(a b)] ];
        same transpose( [ [ 1, 2 ], [ -3, 4 ] ] ), [ [ 1, -3 ], [ 2, 4 ] ];
        same invert( { a => 1, 'é' => -2 } ), { 1 => 'a', -2 => 'é' };
        same [ twice(4), twice(undef) ], [ 8, undef ];
    },
    signatures => sub {
        same [ sum(1), sum( 1, 2, 3 ), sum( 0, (1) x 5000 ) ], [ 1, 6, 5000 ];
        same [ divide( 7, 2 ), scalar divide( 7, 2 ), nothing() ], [ 3, 1, q{}, 3 ];
        same [ raise(LOW), Fixture::Level::string(HIGH) ], [ HIGH, 'high' ];
        same warm( Units::freezing() ), { degrees => 10 };
        throws { divide(1) } 'Usage: Fixture::divide($a, $b)';
        same !Fixture->can('pipe'), 1;
    },
    structs => sub {
        my @items = ( { name => 'tea', count => 2, price => 1.5 }, { name => 'cup', count => 1, price => 4 } );
        my %order = (
            rush => 1, user_id => -7, level => 2, items => \@items, where => { x => 1, y => -2 }, gift => $items[1],
            tags => { a => 'b' }, placed => 1577923200, extra => [1], key => 'abc', weight => 0.5,
        );
        same echo_order( \%order ), \%order;
        same [ @{ echo_order( {} ) }{qw(items gift key placed)} ], [ [], undef, "\0\0\0", -62135596800 ];
        same [ total( \@items ), Fixture::Point::norm( { x => 3, y => 4 } ) ], [ 7, 25 ];
        same chain(2), { value => 2, next => { value => 1, next => undef } };
        same depth( chain(5000) ), 5000;
        throws { echo_order( { items => [ { count => 256 } ] } ) } 'argument o{items}[0]{count}: 256 is out of range';
        throws { total( [ { nmae => 'x' } ] ) } 'has no field "nmae"';
    },
    times => sub {
        same [ stamp(-0.75), stamp( scalar gmtime 60 ) ], [ '1969-12-31T23:59:59.25Z', '1970-01-01T00:01:00Z' ];
        same [ later( 1577923200.25, 1.5 ), between( 10, 8.5 ) ], [ 1577923201.75, -1.5 ];
    },
    anything => sub {
        my $value = { a => [ undef, !!1, -1, ~0, 1.5, 'é' ], b => {} };
        same echo_any($value), $value;
        same show( [ 1, '1', 1.5, undef ] ), '[]interface {}{1, "1", 1.5, interface {}(nil)}';
        same assorted(), [ { X => 1, Y => 2 }, 'lost', [7] ];
        same echo_any( bless { a => 1 }, 'Record' ), { a => 1 };
        throws { echo_any( [ sub { } ] ) } 'argument v[0]: expected a scalar';
    },
    changes => sub {
        my ( $ints, $buffer, $point, $names ) = ( [ 3, 1, 2 ], "\0" x 5000, bless( { x => 1, y => 2 }, 'Spot' ), ['a'] );
        sort_ints($ints);
        fill( \$buffer, 7 );
        fill( $buffer,  8 );
        Fixture::Point::move( $point, 10 );
        Fixture::Names::add( $names, 'b' );
        same [ $ints, $buffer, { %{$point} }, $names ], [ [ 1, 2, 3 ], "\7" x 5000, { x => 11, y => 12 }, [qw(a b)] ];
    },
    cycles => sub {
        my $node = {};
        $node->{next} = $node;
        throws { depth($node) } 'contains itself';
        throws { ring() } 'contains itself',   'Fixture::BindingError';
        throws { tangle() } 'contains itself', 'Fixture::BindingError';
        my $small = threads->create( { stack_size => 256 << 10 }, sub { throws { depth($node) } 'contains itself' } );
        same $small->join, 1;
        delete $node->{next};
    },
    handles => sub {
        my $counter = new_counter( 'a', from(5) );
        same [ $counter->add(2), $counter->label, Fixture::graft_live_handles() ], [ 7, 'a', 1 ];
        $counter->set_label('b');
        same [ name_of($counter), as_namer($counter)->name ], [ 'b=7', 'b=7' ];
        same [ "$counter", Fixture->new( 'a', 'b' ), Fixture::new('a'), Fixture->new ], [ 'b=7', '[a b]=0', '[a]=0', '[]=0' ];
        same [ $counter == $counter, Fixture->new == Fixture->new ], [ 1, q{} ];
        same [ Fixture::Counter->new->add(1), no_counter() ], [ 1, undef ];
        same [ map { $_->add(0) } @{ counters(3) } ], [ 0, 1, 2 ];
        throws { name_of( from(1) ) } 'argument n: expected fixture.Namer, not fixture.Option';
        throws { Fixture::Counter::add( {}, 1 ) } 'argument self: expected Fixture::Counter';
        throws { Storable::dclone($counter)->add(1) } 'argument self: this Fixture::Counter has no object';
    },
    errors => sub {
        same fail('none'), 1;
        my ( $plain, $typed, $joined ) = map { my $kind = $_; caught { fail($kind) } } qw(plain typed joined);
        same [ $plain->isa('Fixture::GoError'), $plain->message, $plain->go_type ], [ 1, '100% plain', '*errors.errorString' ];
        throws { fail('wrapped') } 'user 7: missing at ' . __FILE__, 'Fixture::ErrMissing';
        throws { fail('eof') } 'EOF', 'Fixture::EOF';
        same [ $typed->isa('Fixture::LimitError'), $typed->fields ], [ 1, { limit => 3, what => 'items' } ];
        same [ map { 0 + $joined->isa($_) } qw(Fixture::ErrLocked Fixture::LimitError Units::ErrCold Fixture::ErrMissing) ], [ 1, 1, 1, 0 ];
    },
    panics => sub {
        throws { explode('boom') } 'panic: boom', 'Fixture::GoPanic';
        same scalar( ( caught { explode('boom') } )->stack =~ /fixture[.]Explode/ ), 1;
        throws { peek(undef) } 'nil pointer dereference', 'Fixture::GoPanic';
    },
    contexts => sub {
        wait_(0.03);
        {
            local $Fixture::TIMEOUT = 0.01;
            throws { wait_(3600) } 'deadline', 'Fixture::DeadlineExceeded';
            throws { poll( sub { } ) } 'deadline', 'Fixture::DeadlineExceeded';
        }
        throws { poll( sub { die "enough\n" } ) } 'enough';
    },
    callbacks => sub {
        same [ apply( 2, sub { $_[0] * 3 } ), apply( 2, undef ) ], [ 6, 2 ];
        same describe( sub { ( "$_[1]!", $_[0]{y} ) } ), 'here!2';
        same lend( sub { $_[0]->add(4) } ), 4;
        same scatter( 50, sub { $_[0] } ), 1225;
        use feature 'current_sub';
        same apply( 10, sub { $_[0] ? $_[0] * apply( $_[0] - 1, __SUB__ ) : 1 } ), 3628800;
    },
    failing_callbacks => sub {
        my ( $mine, @calls ) = bless [], 'Mine';
        my $fail = sub { push @calls, @_; die $mine };
        same caught { each_( 5, $fail ) }, $mine;
        same [ \@calls, seen() ], [ [0], "$mine" ];
        same caught { apply( 1, $fail ) },   $mine;
        same caught { scatter( 5, $fail ) }, $mine;
        throws { apply( 1, sub {'x'} ) } 'the result of f: expected an integer';
        throws { apply( 1, bless {}, 'NoSub' ) } 'argument f: expected a reference to a sub';
        for (1) {
            no warnings 'exiting';
            throws { apply( 1, sub {last} ) } 'outside a loop';
        }
        keep( sub {1} );
        throws { call_kept() } 'had returned', 'Fixture::BindingError';
    },
    iterators => sub {
        same [ [ count(3)->all ], [ count(0)->all ] ], [ [ 0, 1, 2 ], [] ];
        same +{ pairs()->all }, { a => { x => 1, y => 2 }, b => { x => 3, y => 4 } };
        my $dropped = count(10);
        same [ running(), $dropped->next, running() ], [ 0, 0, 1 ];
        undef $dropped;
        1 while running();
        my $rows = rows();
        same $rows->next, 'row';
        throws { $rows->next } 'locked', 'Fixture::ErrLocked';
        throws { count(20)->all } 'unlucky', 'Fixture::GoPanic';
    },
    threads => sub {
        my $counter = Fixture::Counter->new;
        my $work    = sub {
            meet();
            apply( 1, sub { $counter->add(@_) } ) for 1 .. 100;
            return Fixture::Counter->new;
        };
        my @made = map { $_->join } map { threads->create($work) } 1 .. 4;
        same [ $counter->add(0), map { $_->add(1) } @made ], [ 400, 1, 1, 1, 1 ];
    },
    names => sub {
        same [ Awkward::MAX_ID, Awkward::MAX_ID_, Awkward::VERSION_, Awkward::BEGIN_ ], [ 1, 2, "1??/ \0\x{dcff}", 3 ];
        same [ Awkward::user_id(), Awkward::user_id_(), Awkward::u00dcber() ], [ 1, 2, 3 ];
        same [ Awkward::import_( 1, 2, 3, 4 ), Awkward::hurry( 1, 2, 3 ), Awkward::print(), Awkward::print_() ], [ 10, 6, 'print', 'print' ];
        same [ Awkward::Class::lambda( { from => 1 }, 2 ), Awkward::graft_mode_() ], [ 3, 'mine' ];
    },
);

while ( my ( $name, $case ) = splice @cases, 0, 2 ) {
    $case->();
    same Fixture::graft_live_handles(), 0;
    print "ok $name\n";
}
