# The Perl host of TestAClientWorksAndPollsAcrossFork.
use strict;
use warnings;
use utf8;
use Carp        qw(croak);
use Time::HiRes qw(sleep);
use GraftFlags;

my ( $datafile, $events ) = @ARGV;
my $client = bless { datafile => $datafile, events => $events, poll => 0.02, untyped => 1 }, 'GraftFlags::Client';

sub check {
    my ($holds) = @_;
    return $holds || croak 'a check failed';
}

sub await_later {
    alarm 120;
    sleep 0.01 while !$client->enabled( 'later', 'bob', {} );
    return;
}

my $decision = $client->decide( 'greeting', 1007, { country => 'NO', age => '33' } );
check( $decision->{enabled} && $decision->{rule} eq 'adults' );
check( $decision->{variables}{text} eq 'hei på deg' && $decision->{variables}{sizes}[1] == 2 );
check( $client->enabled( 'staff',  'bob', { staff => 1 } ) );
check( !$client->enabled( 'staff', 'bob', { staff => 0 } ) );

my $child = fork // croak "fork: $!";
if ( !$child ) {
    check( $client->enabled( 'staff', 'ann', undef ) );
    check( rename "$datafile.next", $datafile );
    await_later();
    $client->track( 'bought', 'ann', {}, { revenue => '1200' } );
    $client->close;
    exit;
}
check( waitpid( $child, 0 ) == $child && $? == 0 );
await_later();
$client->close;
print "ok\n";
