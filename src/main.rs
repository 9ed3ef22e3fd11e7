//! The `lintel` command.

/// Evaluating an AdmissionReview makes many small allocations, and the system allocator takes twice
/// as long for them.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    lintel::run()
}
