# docker build -f docker/Dockerfile -t raycastd .

# Both are Debian or Ubuntu. The runtime's glibc is at least as new as the builder's.
ARG BUILD_IMAGE=rust:1-trixie
ARG RUNTIME_IMAGE=debian:trixie-slim

# All of the image but the two binaries.
FROM ${RUNTIME_IMAGE} AS runtime
# NVIDIA's driver, which `--gpus all` mounts, loads libEGL and libXext. Mesa has the drivers for
# AMD and Intel. A host with no GPU gets the CPU backend, which needs none of these.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        libvulkan1 libegl1 libxext6 mesa-vulkan-drivers \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home raycastd
# Docker's default runtime mounts NVIDIA's libraries without their manifests. Where those are
# mounted too, they cover these.
COPY docker/manifests/nvidia_icd.json /etc/vulkan/icd.d/
COPY docker/manifests/10_nvidia.json /usr/share/glvnd/egl_vendor.d/
USER 10001:10001
# GKE mounts the libraries at /usr/local/nvidia, and leaves the linker's cache alone.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,graphics,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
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
