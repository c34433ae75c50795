#!/bin/sh
# shellcheck shell=busybox
# Takes the address of a replica that has stopped, and ends Traefik's half-open connections to it.
#
# It connects from the replica's port to each connection's other end. The edge's kernel answers for the old connection,
# this kernel does not know that one and sends a reset, and Traefik ends the response (RFC 9293, section 3.5.1).
#
# Arguments: the replica's address and port; the edge's address; then the edge's port of each connection.
set -e
address=$1 port=$2 edge=$3
shift 3

# The engine gives out a chosen address only on a network whose subnet was chosen too.
ip addr flush dev eth0
# The edge remembers this MAC address. Before Docker 28, the next container at that address has it, and announces nothing.
# shellcheck disable=SC2086 # One word for each byte.
ifconfig eth0 hw ether "$(IFS=. && printf 02:42:%02x:%02x:%02x:%02x $address)"
ip addr add "$address/32" dev eth0
ip route add "$edge" dev eth0

count=0
for edge_port; do
  nc -w 1 -p "$port" "$edge" "$edge_port" </dev/null >/dev/null 2>&1 &
  [ $((count += 1)) -lt 100 ] || { wait; count=0; }
done
wait
