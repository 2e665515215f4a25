ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
# Linked statically, the binary needs nothing else in the image.
RUN target="$(rustc --print host-tuple)" \
    && RUSTFLAGS="-C target-feature=+crt-static" cargo build --release --locked --target "$target" \
    && cp "target/$target/release/portkeeper" /portkeeper

FROM ${RUNTIME_IMAGE}
COPY --from=build /portkeeper /portkeeper
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["/portkeeper"]
CMD ["serve"]
