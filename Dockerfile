ARG BUILD_IMAGE=rust:1.100-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN scripts/static

FROM ${RUNTIME_IMAGE}
COPY --from=build /source/target/static/portkeeper /portkeeper
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["/portkeeper"]
CMD ["serve"]
