package Binding::Graft;    ## no critic (RequireFilenameMatchesPackage)

# What a graft binding's modules share. Use those, and not this.

use strict;
use warnings;
use Carp ();
use Scalar::Util ();
use XSLoader ();

# Go is told of the signal handlers of the libraries that are loaded before it starts.
use POSIX ();

XSLoader::load(__PACKAGE__);

my @modules;
my %classes;

## no critic (ProhibitNoStrict, ProhibitMultiplePackages)

# Checks that a module belongs with this glue, and gives it what all have.
sub adopt {
    my ( $module, $fingerprint ) = @_;
    Carp::croak( "$module has the fingerprint $fingerprint and its glue has "
          . fingerprint()
          . ': install both from one run of graft bind' )
      if $fingerprint ne fingerprint();
    no strict 'refs';
    *{"${module}::graft_$_"} = \&{ __PACKAGE__ . "::$_" } for qw(mode set_mode live_handles);
    *{"${module}::cutover"} = sub { cutover( $module, @_ ) };
    push @modules, $module;
    %classes = ();
    return;
}

# Makes a class's objects strings by one of its methods. They stay true, and == still compares their addresses.
sub show_with {
    my ( $class, $method ) = @_;
    overload::OVERLOAD(
        $class,
        q{""}    => sub { $_[0]->$method },
        '0+'     => sub { Scalar::Util::refaddr( $_[0] ) },
        bool     => sub { 1 },
        fallback => 1,
    );
    return;
}

# An exception is an instance of each class that it matches, and of every module's GoError.
sub exception {
    my ( $fields, $kind, @matched ) = @_;
    my $class = $classes{"$kind @matched"} //= do {
        my $name  = join '::', __PACKAGE__, 'Error', map { s/::/_/gr } $kind, @matched;
        my @kinds = map { ( "${_}::$kind", $kind eq 'GoError' ? () : "${_}::GoError" ) } @modules;
        no strict 'refs';
        @{"${_}::ISA"} = @{"${_}::ISA"} for @matched, @kinds;    # Perl warns of a parent that does not exist
        @{"${name}::ISA"} = ( @matched, @kinds, __PACKAGE__ . '::Error' );
        $name;
    };
    return bless $fields, $class;
}

sub go_error {
    my ( $where, $message, $go_type, @pairs ) = @_;
    my ( @matched, %fields );
    while ( my ( $class, $own ) = splice @pairs, 0, 2 ) {
        push @matched, $class;
        %fields = ( %fields, %{$own} );
    }
    return exception( { where => $where, message => $message, go_type => $go_type, fields => \%fields }, 'GoError', @matched );
}

sub go_panic {
    my ( $where, $message, $stack ) = @_;
    return exception( { where => $where, message => "panic: $message", stack => $stack }, 'GoPanic' );
}

sub binding_error {
    my ( $where, $message, $function ) = @_;
    return exception( { where => $where, message => "$function: $message" }, 'BindingError' );
}

# Gives an argument the changes that Go made to its copy.
sub update {
    my ( $argument, $changed, $is_struct ) = @_;
    if    ($is_struct)                { @{$argument}{ keys %{$changed} } = values %{$changed} }
    elsif ( ref $changed eq 'ARRAY' ) { @{$argument} = @{$changed} }
    elsif ( ref $changed eq 'HASH' )  { %{$argument} = %{$changed} }
    else                              { ${$argument} = $changed }
    return;
}

# The rest is for cutting over; see cutover.c.
sub cutover {
    my ( $module, $migration, @pairs ) = @_;
    local $Carp::Internal{ +__PACKAGE__ } = 1;
    Carp::croak("Usage: ${module}::cutover(\$migration, go => \$name, legacy => \\&sub, ...)") if !defined $migration || @pairs % 2;
    my %given = @pairs;
    my ( $go, $effect, $legacy, $key, $arguments, $shape, $raises ) = delete @given{qw(go effect legacy key arguments shape raises)};
    my %raises = ref $raises eq 'HASH' ? %{$raises} : defined $raises ? ( "${module}::GoError" => $raises ) : ();
    my @raises = map { [ $_, $raises{$_} ] } sort { ( $a =~ /::GoError\z/ ) <=> ( $b =~ /::GoError\z/ ) or $a cmp $b } keys %raises;
    my $text   = join "\n", map { ( $_->[0] =~ s/.*:://r =~ s/\AGoError\z/*/r ) . "=$_->[1]" } @raises;
    my ($name) = grep { defined &{$_} } map { "${module}::$_" } map { ( "${_}_", $_ ) } $go // ();
    my $made =
        %given                                                           ? 'there is no option ' . join ', ', sort keys %given
      : ( $effect //= 'writes' ) !~ /\A(?:none|writes)\z/                ? "`effect` must be 'none' or 'writes'"
      : ( grep { ref ne 'CODE' } $legacy, $key // (), $arguments // () ) ? '`legacy`, `key` and `arguments` take subs'
      : wrap( $migration, $name // q{}, $effect eq 'writes', $legacy, $key, $arguments, defined $shape ? "$shape" : undef, \@raises, $text );
    Carp::croak("${module}::cutover: $made") if !ref $made;
    return $made;
}

sub reshape {
    my ( $value, $shape ) = @_;
    return $value    if !defined $value;
    return @{$value} if $shape eq 'list';
    return %{$value} if $shape eq 'hash';
    return bless $value, $shape;
}

# Returns what to die with in place of an error that Go returned.
sub as_legacy_would {
    my ( $error, $raises ) = @_;
    my ($class) = map { $_->[1] } grep { $error->isa( $_->[0] ) } @{$raises};
    return $class ? $class->new( message => $error->message ) : "$error";
}

# Returns the class of legacy's exception, and its text without the place. It runs while Perl unwinds, and must not die.
sub describe {
    my ($exception) = @_;
    local ( $@, $SIG{__DIE__} ) = q{};
    my $text = eval { Scalar::Util::blessed($exception) && $exception->can('message') ? $exception->message . q{} : "$exception" } // q{};
    $text =~ s/ at (?:(?! at )[^\n])+ line \d+[^\n]*\.\n(?:\t.*)?\z|\n\z//s;
    utf8::encode($text);
    return ( ref $exception, $text );
}

package Binding::Graft::Error;

use overload
  q{""}    => sub { $_[0]{message} . $_[0]{where} . ( $_[0]{stack} // q{} ) },
  bool     => sub { 1 },
  fallback => 1;

sub message { my ($self) = @_; return $self->{message} }
sub go_type { my ($self) = @_; return $self->{go_type} }
sub stack   { my ($self) = @_; return $self->{stack} }
sub fields  { my ($self) = @_; return $self->{fields} // {} }

package Binding::Graft::Iterator;

sub all {
    my ($self) = @_;
    my @all;
    while ( my @item = $self->next ) { push @all, @item }
    return @all;
}

1;
