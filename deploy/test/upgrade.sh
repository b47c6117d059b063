# shellcheck shell=bash
# Checks that upgrade the last release's stack under load, as the changelog and docs/deploy.md say.

build_both_images() {
  local name=$COMPOSE_PROJECT_NAME
  up
  import_binaries "${old_binaries:?}" "$name-old-binaries"
  BINARIES_IMAGE=$name-old-binaries quietly docker buildx build --load --file Dockerfile \
    --build-arg RUST_IMAGE --build-arg BASE_IMAGE --build-arg BINARIES_IMAGE --tag "$name-old" ..
  # The receiver stands for the user's application, which an upgrade leaves running.
  printf '%s\n' services: '  demo:' "    image: $name-old" >../receiver.yaml
  cp -a . ../new
}

# Puts one version's files in place of the other's, as `git pull` does.
check_out() {
  find . -mindepth 1 -maxdepth 1 ! -name .env ! -name secrets.env ! -name nats ! -name redis -exec rm -rf {} +
  if [ "$1" = old ]; then
    git -C "${repository:?}" archive "${last_release:?}" deploy scripts/up | tar --extract --directory ..
  else
    tar --create --directory ../new --exclude .env --exclude secrets.env . | tar --extract
    cp "$repository/scripts/up" ../scripts/up
  fi
}

# Takes the Compose files, and the service that senders reach.
start_the_last_release() {
  compose down --volumes
  export COMPOSE_FILE=$1:../receiver.yaml
  check_out old
  sed -i '/^url = /a concurrency = 8' hookonce.toml
  # An address that outlasts its container.
  INGEST_ADDRESS=127.0.0.1:0 HOOKONCE_IMAGE=$COMPOSE_PROJECT_NAME-old up
  ingest=$(address "$2" 8080)
  export INGEST_ADDRESS=$ingest
  HOOKONCE_IMAGE=$COMPOSE_PROJECT_NAME-old up
  equal "the version before" "hookonce 0.1.0" "$(hookonce --version)"
  send "finished_$2" 20
  handled_once
}

pull() {
  cp hookonce.toml ../mine.toml
  check_out new
  cp ../mine.toml config/hookonce.toml
}

is_upgraded() {
  local images
  images=$(docker compose ps --quiet ingest worker admin | xargs docker inspect --format '{{.Config.Image}}' | sort -u)
  equal "the images" "$HOOKONCE_IMAGE" "$images"
  equal "what hookonce check finds" "" "$(hookonce check | grep -vE '^(ok|note) ')"
}

upgrading_the_stack_loses_and_repeats_nothing() {
  start_the_last_release compose.yaml ingest
  start_load upgrade
  events_flow "before the upgrade"
  pull
  up
  is_upgraded
  events_flow "after the upgrade"
  stop_load
  handled_once
}

upgrading_the_cluster_refuses_no_request() {
  local old container
  start_the_last_release compose.yaml:compose.ha.yaml balancer
  retries=0 start_load cluster_upgrade
  events_flow "before the upgrade"
  pull
  up --no-deps worker admin
  events_flow "through the old ingests"
  mapfile -t old < <(docker compose ps --quiet ingest)
  compose up --detach --wait --no-deps --no-recreate --scale ingest=4 ingest
  events_flow "through old and new ingests"
  for container in "${old[@]}"; do
    quietly docker stop "$container"
    quietly docker rm "$container"
    # The manual's own pause is what is tested.
    sleep 10
  done
  up
  is_upgraded
  events_flow "after the upgrade"
  stop_load
  handled_once
}
