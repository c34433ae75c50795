# Finds the engine and the port that this checkout's dev environment is on.
. "$(dirname "${BASH_SOURCE[0]}")/lab.sh"
PORT_FILE=$REPO/.firsthop/dev.port

in_lab() { [ -d "$LAB_DIR" ]; }

use_dev() {
  use_terraform
  if in_lab; then
    use_lab
  elif [ -z "${DOCKER_HOST:-}" ] && has docker; then
    # Terraform's provider does not follow Docker contexts, which Docker Desktop and Colima use.
    DOCKER_HOST=$(docker context inspect --format '{{.Endpoints.docker.Host}}' 2>/dev/null || true)
    export DOCKER_HOST=${DOCKER_HOST:-unix:///var/run/docker.sock}
  fi
  [ -n "${FIRSTHOP_DEV_PORT:-}" ] || [ ! -s "$PORT_FILE" ] || FIRSTHOP_DEV_PORT=$(<"$PORT_FILE")
  export FIRSTHOP_DEV_PORT
}
