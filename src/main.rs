/// glibc's allocator keeps most of what a burst has freed, and has no safe way to be told not to.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    redfence::cli::main(std::env::args_os())
}
