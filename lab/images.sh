# Stand-ins for the official images: the same programs, defaults, users, paths, volumes and entry points, on busybox and glibc.
# Tags name the version really inside.
export FIRSTHOP_TRAEFIK_IMAGE=firsthop-lab/traefik:v${TRAEFIK#*=}
export FIRSTHOP_VALKEY_IMAGE=firsthop-lab/valkey:${VALKEY#*=}
export FIRSTHOP_POSTGRES_IMAGE=firsthop-lab/postgres:${POSTGRES#*=}
export FIRSTHOP_NODE_IMAGE=firsthop-lab/node:${NODE#*=}
export FIRSTHOP_RESTIC_IMAGE=firsthop-lab/restic:${RESTIC#*=}
export FIRSTHOP_BUSYBOX_IMAGE=firsthop-lab/busybox:1.35.0

ENTRYPOINT=usr/local/bin/docker-entrypoint.sh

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

# add_entrypoint FILE PROGRAM [TEST]: the arguments go to the program if the first is a flag, or the test passes.
add_entrypoint() {
  cat >"$1" <<-END
	#!/bin/sh
	if [ "\${1:0:1}" = - ] || ${3:-false}; then exec $2 "\$@"; fi
	exec "\$@"
	END
  chmod +x "$1"
}

root_busybox() {
  mkdir -p bin etc root usr/bin usr/local/{bin,lib} var
  ln -s ../../bin/env usr/bin/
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
  add_entrypoint entrypoint.sh traefik 'traefik "$1" --help &>/dev/null'
}

root_node() {
  root_busybox
  copy_programs "$NODE" node
  add_user node 1000 1000 /home/node
  add_entrypoint "$ENTRYPOINT" node '! which "$1" >/dev/null'
}

root_restic() {
  root_busybox
  copy_programs "$RESTIC" restic
}

root_valkey() {
  root_busybox
  copy_programs "$VALKEY" valkey-server valkey-cli valkey-check-aof valkey-check-rdb
  add_user valkey 999 1000 /home/valkey
  install -d -o 999 -g 1000 -m 1777 data
  add_entrypoint "$ENTRYPOINT" valkey-server
  # The official build turns protected mode off. In Valkey's table of settings, a default is 72 bytes after the name's address.
  perl -0777 -pi -e '$name = pack "Q", index($_, "\0protected-mode\0") + 1;
    s/\Q$name\E\0{8}.{56}\K\x01(?=\0{3})/\0/sg == 1 or die "Found no default of protected-mode to change.\n"' usr/local/bin/valkey-server
}

root_postgres() {
  local prefix module
  prefix=$(conda_prefix "$POSTGRES")
  root_busybox
  copy_programs "$POSTGRES" postgres initdb psql pg_isready pg_dump pg_restore pg_ctl pg_basebackup pgbench
  for module in plpgsql dict_snowball; do cp "$prefix/lib/$module.so" usr/local/lib/; done
  mkdir usr/local/share
  (cd "$prefix/share" && cp -rL ./*.{sql,txt,bki,sample} extension timezonesets tsearch_data zoneinfo "$OLDPWD/usr/local/share/")
  # conda compiles its own prefix into the programs, and a container's /tmp could hide that. Slashes keep the length.
  PREFIX=$prefix perl -0777 -pi -e 's{\Q$ENV{PREFIX}\E}{"/usr/local" . "/" x (length($&) - 10)}ge' usr/local/bin/*
  sed -i "s/^#listen_addresses = 'localhost'/listen_addresses = '*'/" usr/local/share/postgresql.conf.sample
  # Alone among the official images, this one has bash.
  cp /bin/bash bin/
  copy_libraries /bin/bash
  add_entrypoint "$ENTRYPOINT" postgres
  add_user postgres 70 70 /var/lib/postgresql
  chmod 1777 var/lib/postgresql
  install -d -o 70 -g 70 -m 3777 var/run/postgresql
}

# make_image FILE NAME ROOT-FUNCTION CONFIG, in the format of `docker save`: Docker 20.10 cannot import a stop signal.
make_image() {
  local work
  work=$(mktemp -d)
  (umask 022 && mkdir "$work/root" && cd "$work/root" && "$3")
  tar --create --numeric-owner --file "$work/layer.tar" --directory "$work/root" .
  cat >"$work/config.json" <<-END
	{
	  "os": "linux", "architecture": "amd64", "created": "$(date -u +%FT%TZ)", "history": [{ "created": "$(date -u +%FT%TZ)" }],
	  "rootfs": { "type": "layers", "diff_ids": ["sha256:$(sha256sum <"$work/layer.tar" | cut -d' ' -f1)"] },
	  "config": { $4 }
	}
	END
  printf '[{ "Config": "config.json", "RepoTags": ["%s"], "Layers": ["layer.tar"] }]\n' "$2" >"$work/manifest.json"
  tar --create --file "$1.$$" --directory "$work" manifest.json config.json layer.tar
  mv "$1.$$" "$1"
  rm -rf "$work"
}

# load_image ENGINE NAME ROOT-FUNCTION CONFIG [VARIABLES]
load_image() {
  local archive path=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
  lab_docker "$1" image inspect "$2" >/dev/null 2>&1 && return
  archive=$TOOLS/images/${2##*/}-$(cat "$REPO/lab/images.sh" ${RECIPE:+"$RECIPE"} | cksum | cut -d' ' -f1).tar
  if [ ! -e "$archive" ]; then
    say "Building the stand-in image $2"
    mkdir -p "$TOOLS/images"
    make_image "$archive" "$2" "$3" "$4, \"Env\": [\"PATH=$path\"${5:+, $5}]"
  fi
  quietly lab_docker "$1" load <"$archive"
}

# The kit starts Valkey and Postgres with scripts of its own, so their entry points set nothing up here.
load_images() {
  local loading=() pid entrypoint='"Entrypoint": ["docker-entrypoint.sh"]'
  load_image "$1" "$FIRSTHOP_BUSYBOX_IMAGE" root_busybox '"Cmd": ["sh"]' &
  loading+=($!)
  load_image "$1" "$FIRSTHOP_TRAEFIK_IMAGE" root_traefik \
    '"Entrypoint": ["/entrypoint.sh"], "Cmd": ["traefik"], "ExposedPorts": { "80/tcp": {} }' &
  loading+=($!)
  load_image "$1" "$FIRSTHOP_NODE_IMAGE" root_node "$entrypoint"', "Cmd": ["node"]' &
  loading+=($!)
  load_image "$1" "$FIRSTHOP_RESTIC_IMAGE" root_restic '"Entrypoint": ["restic"]' &
  loading+=($!)
  load_image "$1" "$FIRSTHOP_VALKEY_IMAGE" root_valkey \
    "$entrypoint"', "Cmd": ["valkey-server"], "ExposedPorts": { "6379/tcp": {} }, "WorkingDir": "/data"' &
  loading+=($!)
  load_image "$1" "$FIRSTHOP_POSTGRES_IMAGE" root_postgres \
    "$entrypoint"', "Cmd": ["postgres"], "ExposedPorts": { "5432/tcp": {} },
      "Volumes": { "/var/lib/postgresql": {} }, "StopSignal": "SIGINT"' \
    '"PGDATA=/var/lib/postgresql/18/docker", "LANG=en_US.utf8"' &
  loading+=($!)
  for pid in "${loading[@]}"; do wait "$pid"; done
}
