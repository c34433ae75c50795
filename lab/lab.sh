# Everything the lab offers, for the lab named by FIRSTHOP_LAB (by default, this checkout's dev lab).
. "$(dirname "${BASH_SOURCE[0]}")/node.sh"
CHECKOUT=$(printf %s "$REPO" | cksum | cut -d' ' -f1)
LAB=${FIRSTHOP_LAB:-dev$CHECKOUT}
. "$REPO/lab/engine.sh"

use_terraform() {
  [ -n "${TERRAFORM_BINARY_NAME:-}" ] || has terraform && return
  if has tofu; then export TERRAFORM_BINARY_NAME=tofu; else conda_use "$TERRAFORM" "put terraform or tofu on PATH"; fi
}

# Terraform and OpenTofu find the provider here instead of in their registries.
use_provider_mirror() {
  local mirror=$TOOLS/providers registry
  for registry in registry.terraform.io registry.opentofu.org; do
    mkdir -p "$mirror/$registry/kreuzwerker/docker/${PROVIDER#*=}"
    ln -sfn "$(conda_prefix "$PROVIDER")"/plugins/*/hashicorp/docker/*/* "$mirror/$registry/kreuzwerker/docker/${PROVIDER#*=}/"
  done
  printf 'provider_installation {\n  filesystem_mirror {\n    path = "%s"\n  }\n}\n' "$mirror" >"$LAB_DIR/terraform.rc"
}

use_images() {
  if [ -n "${FIRSTHOP_OFFICIAL_IMAGES:-}" ]; then . "$REPO/lab/official-images.sh"; else . "$REPO/lab/images.sh"; fi
}

# lab_up ENGINE [DOCKERD FLAG…]
lab_up() {
  lab_install
  engine_up "$@"
  use_images
  load_images "$1"
  use_provider_mirror
}

use_lab() {
  use_images
  DOCKER_HOST=$(engine_url 1)
  PATH=$CLIENT_PATH:$PATH
  unset DOCKER_CONTEXT DOCKER_CERT_PATH DOCKER_TLS_VERIFY
  export DOCKER_HOST TF_CLI_CONFIG_FILE=$LAB_DIR/terraform.rc CDKTF_SKIP_PROVIDER_LOCK=true FIRSTHOP_DEV_ADDRESS=0.0.0.0
}
