# Carries TCP connections between a sandbox's loopback and the orchestrator, over stdin and stdout.
# It decides nothing and is not trusted. src/network/frames.ts describes the frames. It needs only perl-base.
use strict;
use warnings;
use Errno qw(EAGAIN EINPROGRESS EINTR);
use Fcntl qw(F_SETFL O_NONBLOCK);
use Socket qw(:DEFAULT IN6ADDR_LOOPBACK IPPROTO_TCP TCP_NODELAY pack_sockaddr_in6);

use constant { LISTEN => 1, OPEN => 2, DATA => 3, END_ => 4, RESET => 5, CREDIT => 6, READY => 7 };
use constant { HEADER => 9, CHUNK => 256 * 1024, WINDOW => 1024 * 1024, MAX_ACCEPTED => 256 };

$SIG{PIPE} = 'IGNORE';
binmode $_ for *STDIN, *STDOUT;
my (@listeners, %streams);
my ($input, $next_id) = ('', 1);

sub send_frame {
  my ($type, $id, $payload) = @_;
  my $frame = pack 'C N N/a*', $type, $id, $payload // '';
  for (my $sent = 0; $sent < length $frame;) { $sent += syswrite(STDOUT, $frame, CHUNK, $sent) // exit }
}

# A server on "localhost" may have taken either address.
sub loopbacks {
  my ($port) = @_;
  return ([PF_INET, pack_sockaddr_in($port, INADDR_LOOPBACK)], [PF_INET6, pack_sockaddr_in6($port, IN6ADDR_LOOPBACK)]);
}

sub tune {
  my ($socket) = @_;
  fcntl $socket, F_SETFL, O_NONBLOCK;
  setsockopt $socket, IPPROTO_TCP, TCP_NODELAY, 1;
  return $socket;
}

sub listen_on {
  my ($port) = @_;
  for (loopbacks($port)) {
    my ($family, $address) = @$_;
    my $socket;
    my $listening = socket($socket, $family, SOCK_STREAM, 0) && bind($socket, $address) && listen($socket, SOMAXCONN);
    if ($listening) { push @listeners, { socket => tune($socket), port => $port } }
    elsif ($family == PF_INET) { die "cannot listen on port $port: $!\n" }
  }
}

sub add_stream {
  my ($id, %fields) = @_;
  return $streams{$id} = { id => $id, pending => '', credit => WINDOW, %fields };
}

sub accept_from {
  my ($listener) = @_;
  accept(my $socket, $listener->{socket}) or return;
  add_stream($next_id, socket => tune($socket));
  send_frame(OPEN, $next_id, pack 'N', $listener->{port});
  $next_id += 2;
}

# Tries the stream's next address. `untried` is there until it has connected.
sub dial {
  my ($stream) = @_;
  while (my $next = shift @{ $stream->{untried} }) {
    socket(my $socket, $next->[0], SOCK_STREAM, 0) or next;
    $stream->{socket} = tune($socket);
    return if connect($socket, $next->[1]) || $! == EINPROGRESS;
  }
  fail($stream);
}

sub fail {
  my ($stream) = @_;
  delete $streams{ $stream->{id} };
  send_frame(RESET, $stream->{id});
}

sub read_from {
  my ($stream) = @_;
  my $count = sysread $stream->{socket}, my $data, $stream->{credit} < CHUNK ? $stream->{credit} : CHUNK;
  return $! == EAGAIN || fail($stream) unless defined $count;
  $stream->{credit} -= $count;
  $stream->{read_all} = !$count;
  send_frame($count ? DATA : END_, $stream->{id}, $data);
}

sub write_to {
  my ($stream) = @_;
  if ($stream->{untried}) {
    return dial($stream) if unpack 'i', getsockopt $stream->{socket}, SOL_SOCKET, SO_ERROR;
    delete $stream->{untried};
  }
  if (length $stream->{pending}) {
    my $count = syswrite $stream->{socket}, $stream->{pending};
    return $! == EAGAIN || fail($stream) unless defined $count;
    substr $stream->{pending}, 0, $count, '';
    send_frame(CREDIT, $stream->{id}, pack 'N', $count);
  }
  return if length $stream->{pending} || !$stream->{ending};
  shutdown $stream->{socket}, SHUT_WR;
  @$stream{qw(ending wrote_all)} = (0, 1);
}

sub obey {
  my ($type, $id, $payload) = @_;
  if ($type == LISTEN) {
    listen_on($_) for unpack 'N*', $payload;
    return send_frame(READY, 0);
  }
  return dial(add_stream($id, untried => [loopbacks(unpack 'N', $payload)])) if $type == OPEN;
  my $stream = $streams{$id} or return;
  if    ($type == DATA)   { $stream->{pending} .= $payload }
  elsif ($type == CREDIT) { $stream->{credit} += unpack 'N', $payload }
  elsif ($type == END_)   { $stream->{ending} = 1 }
  elsif ($type == RESET) {
    # A reset, so that a cut transfer is not taken for a whole one.
    setsockopt $stream->{socket}, SOL_SOCKET, SO_LINGER, pack 'ii', 1, 0;
    delete $streams{$id};
  }
}

sub read_input {
  sysread(STDIN, $input, CHUNK, length $input) or exit;
  while (length $input >= HEADER) {
    my ($type, $id, $length) = unpack 'C N N', $input;
    return if length $input < HEADER + $length;
    my $payload = substr $input, HEADER, $length;
    substr $input, 0, HEADER + $length, '';
    obey($type, $id, $payload);
  }
}

while (1) {
  my ($readable, $writable) = ('', '');
  # Past the limit, connections wait in the kernel's queue.
  my $room = MAX_ACCEPTED - grep { $_ % 2 } keys %streams;
  vec($readable, 0, 1) = 1;
  vec($readable, fileno $_->{socket}, 1) = $room > 0 for @listeners;
  for (values %streams) {
    my $file = fileno $_->{socket};
    vec($readable, $file, 1) = 1 if !$_->{untried} && !$_->{read_all} && $_->{credit} > 0;
    vec($writable, $file, 1) = 1 if $_->{untried} || $_->{ending} || length $_->{pending};
  }
  if (select($readable, $writable, undef, undef) < 0) { $! == EINTR ? next : die "select: $!\n" }

  for my $id (keys %streams) {
    my $stream = $streams{$id};
    my $file = fileno $stream->{socket};
    read_from($stream) if vec $readable, $file, 1;
    write_to($stream) if $streams{$id} && vec $writable, $file, 1;
    delete $streams{$id} if $stream->{read_all} && $stream->{wrote_all};
  }
  for (@listeners) { accept_from($_) if vec($readable, fileno $_->{socket}, 1) && $room-- > 0 }
  read_input() if vec $readable, 0, 1;
}
