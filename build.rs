//! Links a release build with `code-layout.ld`.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=code-layout.ld");
    let is = |name: &str, value: &str| var(name).is_ok_and(|found| found == value);
    // The script suits GNU ld and lld, one of which is the default on Linux. mold cannot read it.
    let has_default_linker = var("RUSTC_LINKER").is_err()
        && !var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("link"));
    if is("PROFILE", "release") && is("CARGO_CFG_TARGET_OS", "linux") && has_default_linker {
        let root = env!("CARGO_MANIFEST_DIR");
        println!("cargo::rustc-link-arg-bins=-T{root}/code-layout.ld");
    }
}
