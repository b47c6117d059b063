# From the repository's root: docker build --file deploy/Dockerfile --tag hookonce .

# The base needs a C library at least as new as the builder's, and /bin/sh for `command` destinations.
ARG RUST_IMAGE=rust:1.95.0-bookworm
ARG BASE_IMAGE=debian:12.12-slim
# The tests name an image of binaries that are already built, which skips the build stage.
ARG BINARIES_IMAGE=build

FROM ${RUST_IMAGE} AS build
ENV CARGO_HOME=/usr/local/cargo CARGO_TARGET_DIR=/target
WORKDIR /source
COPY . .
# Dependencies stay compiled in the cache mounts. Cargo trusts file times, so without `touch`
# an older checkout would be given the binaries of a newer one.
RUN --mount=type=cache,id=hookonce-registry,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,id=hookonce-target,target=/target,sharing=locked \
    find . -type f -exec touch {} + \
    && cargo build --locked --release --package hookonce --package hookonce-ingest --package hookonce-worker \
    && mkdir /binaries \
    && cp /target/release/hookonce /target/release/hookonce-ingest /target/release/hookonce-worker /binaries/

FROM ${BINARIES_IMAGE} AS binaries

FROM ${BASE_IMAGE}
COPY --from=binaries /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=binaries /binaries/ /usr/local/bin/
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENV HOME=/tmp \
    HOOKONCE_CONFIG=/etc/hookonce/hookonce.toml \
    HOOKONCE_HEALTH_URL=http://127.0.0.1:8080/readyz
EXPOSE 8080
HEALTHCHECK --interval=5s --timeout=5s --start-period=60s CMD ["hookonce", "health"]
CMD ["hookonce-ingest"]
