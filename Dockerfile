FROM rust:1.95-slim-trixie AS build
WORKDIR /src

# The dependencies are a layer of their own, which changes only with the manifests.
COPY Cargo.toml Cargo.lock ./
COPY .cargo .cargo
COPY crates/compare/Cargo.toml crates/compare/
COPY crates/engine/Cargo.toml crates/engine/
COPY crates/expr/Cargo.toml crates/expr/
COPY crates/manifest/Cargo.toml crates/manifest/
COPY crates/object/Cargo.toml crates/object/
COPY crates/registry/Cargo.toml crates/registry/
COPY crates/verify/Cargo.toml crates/verify/
RUN for package in . crates/*; do mkdir "$package/src" && touch "$package/src/lib.rs"; done \
    && echo 'fn main() {}' >src/main.rs \
    && cargo build --release --locked && cargo clean --release --workspace

COPY policies policies
COPY charts/lintel charts/lintel
COPY crates crates
COPY src src
COPY build.rs code-layout.ld ./
RUN cargo build --release --locked
COPY scripts/image-root scripts/
RUN scripts/image-root target/release/lintel /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
EXPOSE 8000 9443
ENTRYPOINT ["/lintel"]
CMD ["--help"]
