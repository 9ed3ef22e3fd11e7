//! The `lintel` command.

/// Judging a review is mostly small allocations, which the system's allocator makes twice as
/// slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    lintel::run()
}
