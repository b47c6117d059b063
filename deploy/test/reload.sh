# shellcheck shell=bash
# Checks that the running stack follows its config. They need Prometheus to be running.

# Writes standard input to a file in config/ as many editors do: under another name, and then renamed.
save() {
  install --mode 644 /dev/stdin "config/$1.new"
  mv "config/$1.new" "config/$1"
}

watchers() { docker compose ps --quiet ingest worker admin | sort; }
starts() { watchers | xargs docker inspect --format '{{.Name}} {{.Id}} {{.State.StartedAt}}'; }
answers() { equal "the answer of $1" "$2" "$(status_of --data '{}' "http://${ingest:?}/webhooks/$1")"; }
has_logged() { [[ $(docker logs --since "$2" "$1" 2>&1) == *"$3"* ]]; }

all_log() {
  local since=$1 text=$2 containers container
  containers=$(watchers)
  equal "containers that watch the config" 4 "$(lines <<<"$containers")"
  for container in $containers; do
    eventually "${container:0:12} logs \"$text\"" has_logged "$container" "$since" "$text"
  done
}

# A source that exists refuses an unsigned request, where an unknown one is not found.
is_served() { (answers "$1" 401); }

a_saved_source_is_served_with_no_restart() {
  local before since
  before=$(starts) since=$(date +%s.%N)
  answers added 404
  start_load reload
  events_flow "before the reload"

  save added-secret <<<whsec_first
  {
    sed 's/^sources = .*/sources = ["stripe", "added"]/' config/hookonce.toml
    printf '%s\n' '[sources.added]' 'provider = "stripe"' 'secret = { file = "/etc/hookonce/added-secret" }'
  } | save hookonce.toml
  eventually "the new source is served" is_served added
  send added 10 added whsec_first
  all_log "$since" "reloaded the config"

  # Only the secret's file changes. `send` tries until the new secret is accepted.
  save added-secret <<<whsec_second
  send rotated 10 added whsec_second

  stop_load
  handled_once
  equal "the containers" "$before" "$(starts)"
}

a_broken_config_changes_nothing() {
  local before since good
  before=$(starts) since=$(date +%s.%N) good=$(<config/hookonce.toml)
  in_prometheus 'count(hookonce_config_reload_failed == 0) == 4'

  # The rename leaves the destination with a source that does not exist. Half applied, it would show.
  save hookonce.toml <<<"${good/sources.added/sources.renamed}"
  all_log "$since" "keeping the old config"
  in_prometheus 'count(hookonce_config_reload_failed == 1) == 4'
  in_prometheus 'count(ALERTS{alertname="HookonceConfigReloadFailed"}) == 3'
  answers renamed 404
  answers added 401
  send broken 10 added whsec_second
  # Before the repair, and by the receiver's log, as `hookonce lag` would read the broken file.
  eventually "the old config still delivers" none_lost

  save hookonce.toml <<<"$good"
  in_prometheus 'count(hookonce_config_reload_failed == 0) == 4'
  handled_once
  equal "the containers" "$before" "$(starts)"
}

a_config_in_the_old_place_is_not_ignored() {
  local said
  cp config/hookonce.toml hookonce.toml
  ! said=$(../scripts/up --no-build 2>&1) || die "scripts/up ignored deploy/hookonce.toml"
  [[ $said == *"mv deploy/hookonce.toml deploy/config/hookonce.toml"* ]] || die "$said"
  rm hookonce.toml
}
