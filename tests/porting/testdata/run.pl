# The runner for the Perl of docs/porting.md.
use strict;
use warnings;
use experimental 'builtin';
use builtin qw(created_as_number is_bool);
use JSON::PP;
use List::Util qw(first uniq);

my $json = JSON::PP->new->utf8->allow_nonref;
my $page = $json->decode( do { local $/ = undef; readline \*STDIN } );

compile( $page->{code} )->();
for my $claim ( @{ $page->{claims} } ) {
    my $sub     = compile("$claim->{setup} $claim->{value}");
    my @results = uniq map { attempt($sub) } 1 .. 100;
    print @results > 1 ? 'varies' : $results[0], "\n";
}

# Code that does not compile ends the run, so that it cannot pass for code that fails.
sub compile {
    my ($code) = @_;
    utf8::upgrade($code);
    return eval "no warnings; sub { $code }" || die "$code: $@";    ## no critic (ProhibitStringyEval)
}

sub attempt {
    my ($sub) = @_;
    my $value;
    return eval { $value = $sub->(); 1 } ? show($value) : 'fails';
}

# JSON::PP would cut a float to 15 digits.
sub show {
    my ($value) = @_;
    return '[' . join( q{,}, map { show($_) } @{$value} ) . ']' if ref $value;
    return $value ? 'true' : 'false' if is_bool $value;
    return $json->encode( defined $value ? "$value" : undef ) if !created_as_number $value;
    return first { $_ == $value } "$value", map { sprintf '%.*g', $_, $value } 16, 17;
}

sub serve {
    my ($handle) = @_;
    return [ map { scalar $handle->($_) } qw(ann bob) ];
}
