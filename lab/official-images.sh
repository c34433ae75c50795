# With FIRSTHOP_OFFICIAL_IMAGES=1, the lab runs the default images in place of stand-ins.
# It has no route out, so the machine's own Docker pulls them.
default_image() { sed -n "s/^ *$1: \"\(.*\)\",$/\1/p" "$REPO/stacks/description/images.ts"; }

FIRSTHOP_TRAEFIK_IMAGE=$(default_image traefik)
FIRSTHOP_VALKEY_IMAGE=$(default_image valkey)
FIRSTHOP_POSTGRES_IMAGE=$(default_image postgres)
FIRSTHOP_BUSYBOX_IMAGE=$(default_image busybox)
FIRSTHOP_RESTIC_IMAGE=$(default_image restic)
FIRSTHOP_NODE_IMAGE=$(sed -n 's/^ARG NODE_IMAGE=//p' "$REPO/example/Dockerfile")
export FIRSTHOP_{TRAEFIK,VALKEY,POSTGRES,BUSYBOX,RESTIC,NODE}_IMAGE

load_images() {
  local image
  for image in "$FIRSTHOP_TRAEFIK_IMAGE" "$FIRSTHOP_VALKEY_IMAGE" "$FIRSTHOP_POSTGRES_IMAGE" "$FIRSTHOP_BUSYBOX_IMAGE" "$FIRSTHOP_RESTIC_IMAGE" "$FIRSTHOP_NODE_IMAGE"; do
    lab_docker "$1" image inspect "$image" >/dev/null 2>&1 && continue
    say "Pulling $image"
    quietly docker --host unix:///var/run/docker.sock pull "$image"
    docker --host unix:///var/run/docker.sock save "$image" | quietly lab_docker "$1" load
  done
}
