# Parses generated log lines into nested hashes. Usage: perl words.pl LINES
use strict;
use warnings;

my %visits;
for my $n (1 .. shift // 100_000) {
    my $line = sprintf "user%d GET /page/%d %d", $n * 7919 % 20011, $n % 97, $n % 1000;
    my ($user, $page, $size) = $line =~ /^(\w+) GET (\S+) (\d+)$/;
    push @{ $visits{$user}{$page} }, $size;
}
print scalar(map { sort keys %$_ } values %visits), "\n";
