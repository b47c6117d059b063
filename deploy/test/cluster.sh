# shellcheck shell=bash
# Checks of the high-availability overlay.

the_cluster_keeps_three_copies() {
  compose down --volumes
  up --ha
  # shellcheck disable=SC2034 # `send` posts here
  ingest=$(address balancer 8080)
  eventually "the cluster is whole" is_whole
  send cluster 40
  handled_once
  equal "ingests" 2 "$(docker compose ps --quiet ingest | lines)"
}

# A cluster answers a full pull in another order than a single server does.
the_cluster_drains_a_backlog() {
  scale_workers 0
  send cluster_backlog 60
  scale_workers 2
  handled_once
}

# The cluster's view of each stream, as one server has it.
streams_on() {
  nats_monitor "$1" 'jsz?streams=true' | jq '.account_details[].stream_detail[]'
}

# Only a leader knows how its followers are doing.
is_whole() {
  local node
  for node in nats-{1,2,3}; do
    streams_on "$node" | jq --arg node "$node" '.cluster | select(.leader == $node) | [.replicas[] | select(.current)] | length'
  done | jq --slurp --exit-status 'debug | . == [2, 2, 2, 2]'
}

# The server whose loss hurts most.
events_leader() {
  streams_on nats-1 | jq --exit-status --raw-output 'select(.name == "hookonce-events") | .cluster.leader | select(. // "" != "")'
}

under_load_without_the_leader() {
  local name=$1 lose=$2 restore=$3 leader
  start_load "$name"
  events_flow "before the fault"
  eventually "there is a leader" events_leader
  leader=$(<"${work:?}/last-try")
  "$lose" "$leader"
  events_flow "without $leader"
  "$restore" "$leader"
  eventually "the cluster is whole again" is_whole
  events_flow "with $leader back"
  stop_load
  handled_once
}

stop_node() { compose stop "$1"; }
start_node() { compose start "$1"; }
disconnect_node() { docker network disconnect "${COMPOSE_PROJECT_NAME}_servers" "$(docker compose ps --quiet "$1")"; }
connect_node() { docker network connect --alias "$1" "${COMPOSE_PROJECT_NAME}_servers" "$(docker compose ps --quiet "$1")"; }

stopping_a_nats_server_loses_and_repeats_nothing() {
  under_load_without_the_leader stopped stop_node start_node
}

disconnecting_a_nats_server_loses_and_repeats_nothing() {
  under_load_without_the_leader disconnected disconnect_node connect_node
}

killing_an_ingest_loses_and_repeats_nothing() {
  local ingests
  mapfile -t ingests < <(docker compose ps --quiet ingest)
  start_load ingest
  events_flow "through both ingests"
  # Each in turn, which shows that the balancer uses either.
  docker kill "${ingests[0]}" >/dev/null
  events_flow "through the second ingest"
  docker start "${ingests[0]}" >/dev/null
  docker kill "${ingests[1]}" >/dev/null
  events_flow "through the first ingest"
  stop_load
  handled_once
}
