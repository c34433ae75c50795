# Stand-ins for the official images: the same programs, users, paths and entrypoints, on busybox and glibc.
# Tags name the version really inside.
export FIRSTHOP_TRAEFIK_IMAGE=firsthop-lab/traefik:v${TRAEFIK#*=}
export FIRSTHOP_VALKEY_IMAGE=firsthop-lab/valkey:${VALKEY#*=}
export FIRSTHOP_POSTGRES_IMAGE=firsthop-lab/postgres:${POSTGRES#*=}
export FIRSTHOP_NODE_IMAGE=firsthop-lab/node:${NODE#*=}
export FIRSTHOP_BUSYBOX_IMAGE=firsthop-lab/busybox:1.35.0

# Copies the shared libraries that FILE… need; conda's go to /usr/local/lib, where its programs look.
copy_libraries() {
  local library
  for library in $(ldd "$@" 2>/dev/null | awk '$2 == "=>" && $3 ~ /^\// { print $3 }' | sort -u); do
    case $library in
      "$TOOLS"/*) cp -L "$library" usr/local/lib/ ;;
      *) cp -L --parents "$library" . ;;
    esac
  done
}

copy_programs() {
  local prefix program
  prefix=$(conda_prefix "$1")
  for program in "${@:2}"; do
    cp -L "$prefix/bin/$program" usr/local/bin/
    copy_libraries "$prefix/bin/$program"
  done
}

# add_user NAME UID GID HOME
add_user() {
  echo "$1:x:$2:$3::$4:/bin/sh" >>etc/passwd
  echo "$1:x:$3:" >>etc/group
  install -d -o "$2" -g "$3" ".$4"
}

root_busybox() {
  mkdir -p bin etc root usr/local/{bin,lib} var
  install -d -m 1777 tmp
  cp "$TOOLS/debian/bin/busybox" bin/
  for applet in $(bin/busybox --list); do [ -e "bin/$applet" ] || ln bin/busybox "bin/$applet"; done
  printf 'root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n' >etc/passwd
  printf 'root:x:0:\nnobody:x:65534:\n' >etc/group
  # Debian's static busybox loads glibc for name look-ups, and Traefik asks for the loader.
  cp -L --parents "$(ldd /bin/sh | awk '/ld-linux/ { print $1 }')" .
  copy_libraries /bin/sh
}

root_traefik() {
  root_busybox
  copy_programs "$TRAEFIK" traefik
  printf '#!/bin/sh\ncase $1 in -*) set -- traefik "$@" ;; esac\nexec "$@"\n' >entrypoint.sh
  chmod +x entrypoint.sh
}

root_node() {
  root_busybox
  copy_programs "$NODE" node
  add_user node 1000 1000 /home/node
}

root_valkey() {
  root_busybox
  copy_programs "$VALKEY" valkey-server valkey-cli valkey-check-aof valkey-check-rdb
  add_user valkey 999 1000 /data
  chmod 1777 data
}

root_postgres() {
  local prefix module
  prefix=$(conda_prefix "$POSTGRES")
  root_busybox
  copy_programs "$POSTGRES" postgres initdb psql pg_isready pg_dump pg_restore pg_ctl
  for module in plpgsql dict_snowball; do cp "$prefix/lib/$module.so" usr/local/lib/; done
  mkdir usr/local/share
  (cd "$prefix/share" && cp -rL ./*.{sql,txt,bki,sample} extension timezonesets tsearch_data zoneinfo "$OLDPWD/usr/local/share/")
  # conda compiles its own prefix into the programs, and a container's /tmp could hide that. Slashes keep the length.
  PREFIX=$prefix perl -0777 -pi -e 's{\Q$ENV{PREFIX}\E}{"/usr/local" . "/" x (length($&) - 10)}ge' usr/local/bin/*
  add_user postgres 70 70 /var/lib/postgresql
  chmod 1777 var/lib/postgresql
  install -d -o 70 -g 70 -m 3777 var/run/postgresql
}

# load_image ENGINE NAME ROOT-FUNCTION [DOCKERFILE LINE…]
load_image() {
  local engine=$1 name=$2 make_root=$3 archive root line changes=()
  lab_docker "$engine" image inspect "$name" >/dev/null 2>&1 && return
  archive=$TOOLS/images/${name##*/}-$(cksum <"$REPO/lab/images.sh" | cut -d' ' -f1).tar
  if [ ! -e "$archive" ]; then
    say "Building the stand-in image $name"
    mkdir -p "$TOOLS/images"
    root=$(mktemp -d)
    (umask 022 && cd "$root" && chmod 755 . && "$make_root")
    tar --create --numeric-owner --file "$archive.$$" --directory "$root" .
    mv "$archive.$$" "$archive"
    rm -rf "$root"
  fi
  for line in "ENV PATH=/usr/local/bin:/bin" "${@:4}"; do changes+=(--change "$line"); done
  quietly lab_docker "$engine" import "${changes[@]}" - "$name" <"$archive"
}

# The kit starts Valkey and Postgres with scripts of its own, so theirs are not imitated.
load_images() {
  local loading=() pid
  load_image "$1" "$FIRSTHOP_BUSYBOX_IMAGE" root_busybox 'CMD ["sh"]' &
  loading+=($!)
  load_image "$1" "$FIRSTHOP_TRAEFIK_IMAGE" root_traefik 'ENTRYPOINT ["/entrypoint.sh"]' 'CMD ["traefik"]' 'EXPOSE 80' &
  loading+=($!)
  load_image "$1" "$FIRSTHOP_NODE_IMAGE" root_node 'CMD ["node"]' &
  loading+=($!)
  load_image "$1" "$FIRSTHOP_VALKEY_IMAGE" root_valkey 'WORKDIR /data' 'CMD ["valkey-server"]' 'EXPOSE 6379' &
  loading+=($!)
  load_image "$1" "$FIRSTHOP_POSTGRES_IMAGE" root_postgres 'VOLUME /var/lib/postgresql' \
    'ENV PGDATA=/var/lib/postgresql/18/docker' 'CMD ["postgres"]' 'EXPOSE 5432' &
  loading+=($!)
  for pid in "${loading[@]}"; do wait "$pid"; done
}
