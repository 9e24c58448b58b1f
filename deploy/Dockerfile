# From the repository's root: docker build -f deploy/Dockerfile -t setline:0.1.0 .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --workspace --bin setline \
    && strip -o /setline target/release/setline

# The C library and CA certificates, with no shell or package manager.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /setline /usr/local/bin/setline
# A number, because Kubernetes cannot tell that a name is not root.
USER 65532:65532
ENV SETLINE_LISTEN=0.0.0.0:8080
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/setline"]
CMD ["--help"]
