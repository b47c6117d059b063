# shellcheck shell=bash
# The official images where they can be pulled, and otherwise stand-ins made from Debian's packages.
# Stand-ins are named after what went into them, and kept for the next run.

# Sets the images that hookonce runs on and beside. `stand_ins` is empty if they are the official ones.
choose_images() {
  stand_ins=
  if timeout 120 docker pull --quiet "$(official_base)" >/dev/null 2>&1; then
    say "using the official images"
    return
  fi
  say "cannot pull $(official_base), so using stand-ins made from Debian's packages"
  scripts/setup
  stand_ins=$({ cat "${BASH_SOURCE[0]}"; nats-server --version; } | digest)
  local servers=hookonce-stand-in:servers-$stand_ins
  export BASE_IMAGE=hookonce-stand-in:base-$stand_ins
  export NATS_IMAGE=$servers REDIS_IMAGE=$servers HAPROXY_IMAGE=$servers PROMETHEUS_IMAGE=$servers
  has_image "$BASE_IMAGE" "$servers" || import_debian "$servers"
}

# Sets the image that the Dockerfile compiles in. Call it after choose_images.
choose_compiler() {
  [ -n "$stand_ins" ] || return 0
  local version toolchain
  version=$({ echo "$stand_ins"; rustc -vV; } | digest)
  toolchain=hookonce-stand-in:toolchain-$version
  RUST_IMAGE=hookonce-stand-in:rust-$({ echo "$version"; grep '^checksum' Cargo.lock; } | digest)
  export RUST_IMAGE
  has_image "$toolchain" || import_toolchain "$toolchain"
  has_image "$RUST_IMAGE" || add_crates "$toolchain"
}

# Takes a folder of binaries. They fail here if they need a newer C library than the base has.
run_on_the_base() {
  docker run --rm --network none --volume "$(realpath "$1"):/binaries:ro" "${BASE_IMAGE:-$(official_base)}" \
    sh -ec 'for program in hookonce hookonce-ingest hookonce-worker; do "/binaries/$program" --version; done'
}

# Takes a folder of binaries and a name, and makes an image laid out like the Dockerfile's build stage.
import_binaries() {
  tar --create --dereference --owner 0 --group 0 --mode a+rX --transform 's,^hookonce,binaries/&,' \
    --directory "$1" hookonce hookonce-ingest hookonce-worker --directory / etc/ssl/certs/ca-certificates.crt |
    docker import - "$2" >/dev/null
}

official_base() { sed -n 's/^ARG BASE_IMAGE=//p' deploy/Dockerfile; }
digest() { sha256sum | cut -c1-12; }
has_image() { docker image inspect "$@" >/dev/null 2>&1; }

import_debian() {
  local servers=$1 root=${work:?}/debian
  bootstrap "$root"
  import_root "$root" "$BASE_IMAGE"

  add_packages "$root" busybox haproxy prometheus redis-server
  as_root install "$(command -v nats-server)" "$root/usr/local/bin/"
  # What the official images document: their data folders, and BusyBox's wget.
  as_root chroot "$root" sh -ec \
    'install -d -o redis /data; install -d -o nobody /prometheus; ln -s /bin/busybox /usr/local/bin/wget'
  import_root "$root" "$servers"
  as_root rm -rf "$root"
}

import_toolchain() {
  local root=${work:?}/debian sysroot
  bootstrap "$root"
  add_packages "$root" ca-certificates gcc libc6-dev
  sysroot=$(rustc --print sysroot)
  as_root cp -a "$sysroot"/bin/{cargo,rustc} "$root/usr/local/bin/"
  as_root cp -a "$sysroot/lib" "$root/usr/local/"
  import_root "$root" "$1"
  as_root rm -rf "$root"
}

bootstrap() {
  local mirror
  grep -qsx ID=debian /etc/os-release || die "stand-ins can be made only on Debian; let Docker reach its registry"
  apt_get update
  have debootstrap || apt_get install debootstrap
  # shellcheck disable=SC2016 # apt expands this, not the shell
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  retry 3 bootstrap_from "$1" "$mirror"
}

bootstrap_from() {
  as_root rm -rf "$1"
  quietly as_root debootstrap --variant=minbase bookworm "$1" "$2"
}

add_packages() {
  local root=$1
  shift
  # Keeps the packages from starting their servers.
  printf '#!/bin/sh\nexit 101\n' | as_root install /dev/stdin "$root/usr/sbin/policy-rc.d"
  retry 3 quietly as_root chroot "$root" env DEBIAN_FRONTEND=noninteractive sh -c \
    "apt-get update && apt-get install -y --no-install-recommends $*"
}

import_root() {
  say "importing $2"
  as_root tar --create --directory "$1" --exclude=./{dev,usr/share/{doc,locale,man},var/cache/apt,var/lib/apt/lists}/* . |
    docker import --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' - "$2" >/dev/null
}

add_crates() {
  local context=${work:?}/crates
  say "vendoring the crates into $RUST_IMAGE"
  mkdir "$context"
  retry 3 quietly cargo vendor --locked --versioned-dirs "$context/vendor"
  # Fixed times, so that one new crate does not make cargo compile the others again.
  find "$context/vendor" -exec touch --date=@1000000000 {} +
  printf '%s\n' '[source.crates-io]' 'replace-with = "vendor"' '[source.vendor]' 'directory = "/vendor"' >"$context/config.toml"
  printf '%s\n' "FROM $1" 'COPY vendor /vendor' 'COPY config.toml /usr/local/cargo/' >"$context/Dockerfile"
  quietly docker buildx build --load --tag "$RUST_IMAGE" "$context"
  rm -rf "$context"
}
