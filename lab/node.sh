# Puts Node 22 and the project's packages on PATH, installing what is missing.
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"
. "$REPO/lab/versions.sh"

# cdktf-cli has no native builds past Node 22, and 22.18 is the first to run TypeScript directly.
node_fits() { [[ $(node --version 2>/dev/null) =~ ^v22\.([0-9]+)\. ]] && ((BASH_REMATCH[1] >= 18)); }
node_fits || conda_use "$NODE" "put Node 22 (22.18 or later) on PATH"

packages_stamp=$REPO/node_modules/.firsthop-installed
if [ ! -e "$packages_stamp" ]; then
  say "Installing npm packages"
  (cd "$REPO" && quietly npm ci --include=dev)
  touch "$packages_stamp"
elif [ "$REPO/package-lock.json" -nt "$REPO/node_modules/.package-lock.json" ]; then
  say "Updating npm packages"
  (cd "$REPO" && quietly npm install --include=dev --no-save)
  touch "$REPO/node_modules/.package-lock.json"
fi
export PATH=$REPO/lab/bin:$REPO/node_modules/.bin:$PATH
