FROM rust:1.95-slim-trixie AS build
WORKDIR /src

# The dependencies are a layer of their own, which changes only with the manifest.
COPY Cargo.toml Cargo.lock ./
RUN mkdir src && touch src/lib.rs && echo 'fn main() {}' >src/main.rs \
    && cargo build --release --locked && cargo clean --release --package lintel

COPY policies policies
COPY charts/lintel charts/lintel
COPY src src
RUN cargo build --release --locked
COPY scripts/image-root scripts/
RUN scripts/image-root target/release/lintel /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
EXPOSE 8000 9443
ENTRYPOINT ["/lintel"]
CMD ["--help"]
