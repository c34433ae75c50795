#!/bin/sh
# Connects to a published port from the host's own network.
#
# Arguments: the address and the port.
# Prints the listener's first line, and then "proxied" if a process of the host, and not the container, took the connection.
address=$1 port=$2

report() {
  read -r greeting || return
  echo "$greeting"
  netstat -tn | awk -v port=":$port\$" '$4 ~ port && $6 == "ESTABLISHED" { print "proxied" }'
}

# A new bridge takes a moment to accept its IPv6 address.
for _ in 1 2 3 4 5 6 7 8; do
  sleep 1 | nc -w 1 "$address" "$port" 2>/dev/null | report && exit
done
