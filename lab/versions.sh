# The conda-forge builds that the lab and the tests run.
NODE=nodejs=22.22.3
TERRAFORM=terraform=1.11.2
OPENTOFU=opentofu=1.11.5
PROVIDER=terraform-provider-docker=3.9.0
DOCKER_CLI=docker-cli=29.5.2
BUILDX=docker-buildx=0.34.1
RUNC=runc=1.4.1
TRAEFIK=traefik=3.7.1
VALKEY=valkey-server=9.1.0
POSTGRES=postgresql=18.6
POSTGRES_17=postgresql=17.10
PGVECTOR=pgvector=0.8.1
SELENE=selene=0.29.0
SHELLCHECK=shellcheck=0.11.0
ACTIONLINT=actionlint=1.7.12
NODE_24=nodejs=24
BUN=bun=1.3.11
RESTIC=restic=0.18.1
RCLONE=rclone=1.73.3
NTFY=ntfy=2.21.0

# The Debian suite that FIRSTHOP_LAB_ENGINE=current takes Docker from.
CURRENT_ENGINE_SUITE=testing
