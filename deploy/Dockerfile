# From the root of the repository: docker build -f deploy/Dockerfile -t redfence:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin redfence && strip target/release/redfence

# The C library and root certificates, with no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/redfence /usr/local/bin/redfence
# As a number, so that Kubernetes can see that it is not root.
USER 65532:65532
# Loopback cannot be reached from outside a container. A variable beats the config file.
ENV REDFENCE_LISTEN=0.0.0.0:6380 REDFENCE_ADMIN=0.0.0.0:9380
EXPOSE 6380 9380
ENTRYPOINT ["/usr/local/bin/redfence"]
CMD ["run"]
