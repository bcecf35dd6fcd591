# docker build -f docker/Dockerfile -t raycastd .

# Both are Debian or Ubuntu. The runtime's glibc is at least as new as the builder's.
ARG BUILD_IMAGE=rust:1-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

# All of the image but the two binaries.
FROM ${RUNTIME_IMAGE} AS runtime
# NVIDIA's driver, which `--gpus all` mounts, loads libEGL and libXext. Mesa has the drivers for
# AMD and Intel, and lavapipe for hosts with no GPU.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        libvulkan1 libegl1 libxext6 mesa-vulkan-drivers \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home raycastd
USER 10001:10001
ENV NVIDIA_DRIVER_CAPABILITIES=compute,graphics,utility \
    RAYCASTD_LISTEN=0.0.0.0:50151 \
    RAYCASTD_METRICS=0.0.0.0:9151
EXPOSE 50151 9151
HEALTHCHECK --interval=5s --timeout=5s --start-period=2m CMD ["raycastd", "health"]
ENTRYPOINT ["raycastd"]

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --workspace --bin raycastd --bin raycast

FROM runtime
COPY --from=build /src/target/release/raycastd /src/target/release/raycast /usr/local/bin/
